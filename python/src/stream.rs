//! Reads Arrow's C stream.
//!
//! Arrow's own reader panics on a slice of a struct in a struct or in a fixed-size list, whose
//! offset it applies twice. It also drops the mask of a stream whose rows are null.

use std::ffi::{CStr, c_int};
use std::sync::Arc;

use arrow::array::{ArrayData, RecordBatch, RecordBatchOptions, make_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UnionMode};
use arrow::error::{ArrowError, Result};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow::ffi_stream::FFI_ArrowArrayStream;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::repair::repaired;

pub struct Stream {
    raw: FFI_ArrowArrayStream,
    pub schema: SchemaRef,
}

impl Stream {
    pub fn open(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        let capsule = data.call_method0("__arrow_c_stream__")?;
        let capsule = capsule.cast::<PyCapsule>()?;
        let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds a stream, and its consumer may move that out.
        let mut raw = unsafe { FFI_ArrowArrayStream::from_raw(pointer.cast().as_ptr()) };
        let schema = schema_of(&mut raw).map_err(|cause| not_a_table(&cause));
        let schema = schema
            .and_then(|schema| import(&schema))
            .map_err(PyValueError::new_err)?;
        Ok(Self { raw, schema })
    }

    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let get_next = self.raw.get_next.ok_or_else(released)?;
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: the stream is live, and the array is there to be written.
        let status = unsafe { get_next(&mut self.raw, &mut array) };
        check(&mut self.raw, status)?;
        if array.is_released() {
            return Ok(None);
        }
        let data_type = DataType::Struct(self.schema.fields().clone());
        // SAFETY: the arrays of a stream have its schema.
        let rows = unsafe { from_ffi_and_data_type(array, data_type) }?;
        if rows.null_count() > 0 {
            let fault = "a whole row of data is null, which no table allows";
            return Err(ArrowError::InvalidArgumentError(fault.into()));
        }
        let rows = window(&rows, 0, rows.len());
        let columns = rows.child_data().iter().cloned().map(make_array).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options).map(Some)
    }
}

fn schema_of(raw: &mut FFI_ArrowArrayStream) -> Result<FFI_ArrowSchema> {
    let get_schema = raw.release.and(raw.get_schema).ok_or_else(released)?;
    let mut schema = FFI_ArrowSchema::empty();
    // SAFETY: the stream has not been released, and the schema is there to be written.
    let status = unsafe { get_schema(raw, &mut schema) };
    check(raw, status)?;
    Ok(schema)
}

/// The error says which part of the schema is at fault.
fn import(schema: &FFI_ArrowSchema) -> std::result::Result<SchemaRef, String> {
    const NOT_UTF8: &str = "is not UTF-8, which Rust's Arrow needs it to be";
    if has_odd_name(schema) {
        return Err(format!("the name of a column or a field {NOT_UTF8}"));
    }
    for column in schema.children() {
        let name = column.name().unwrap_or_default();
        Field::try_from(column).map_err(|cause| match cause {
            ArrowError::ParseError(_) => format!("column '{name}' has metadata that {NOT_UTF8}"),
            _ => format!("column '{name}' is not of a standard Arrow type ({cause})"),
        })?;
    }
    Schema::try_from(schema)
        .map(Arc::new)
        .map_err(|cause| match cause {
            ArrowError::ParseError(_) => format!("the table's metadata {NOT_UTF8}"),
            _ => not_a_table(&cause),
        })
}

/// Arrow panics on a name that is not UTF-8.
fn has_odd_name(schema: &FFI_ArrowSchema) -> bool {
    // SAFETY: a name is null, or a string that lasts as long as its schema.
    let is_odd = !schema.name.is_null() && unsafe { CStr::from_ptr(schema.name) }.to_str().is_err();
    is_odd
        || schema
            .children()
            .chain(schema.dictionary())
            .any(has_odd_name)
}

fn not_a_table(cause: &ArrowError) -> String {
    format!("data is not a table of standard Arrow types ({cause})")
}

fn released() -> ArrowError {
    ArrowError::CDataInterface("the stream has been read already".into())
}

/// The producer's error, if its last call ended with one.
fn check(raw: &mut FFI_ArrowArrayStream, status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: the last call failed, so this gives null or a string that lasts until the next call.
    let message = raw.get_last_error.and_then(|get| unsafe {
        let text = get(raw);
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    });
    let message = message.unwrap_or_else(|| format!("error code {status}"));
    Err(ArrowError::CDataInterface(message))
}

/// `rows` rows from `start`. At every depth, an offset that applies to children moves into them.
fn window(data: &ArrayData, start: usize, rows: usize) -> ArrayData {
    if data.child_data().is_empty() {
        return repaired(data.slice(start, rows));
    }
    let (first, children) = (data.offset() + start, data.child_data().iter());
    let nulls = data.nulls().map(|nulls| nulls.slice(start, rows));
    let builder = data.clone().into_builder().len(rows).nulls(nulls);
    let (builder, values_in_a_row) = match data.data_type() {
        DataType::Struct(_) => (builder, Some(1)),
        DataType::FixedSizeList(_, size) => (builder, Some(*size as usize)),
        DataType::Union(_, UnionMode::Sparse) => {
            let type_ids = data.buffers()[0].slice(first);
            (builder.buffers(vec![type_ids]), Some(1))
        }
        _ => (builder, None),
    };
    let children = children.map(|child| match values_in_a_row {
        Some(values) => window(child, first * values, rows * values),
        None => window(child, 0, child.len()),
    });
    let offset = if values_in_a_row.is_some() { 0 } else { first };
    let builder = builder.offset(offset).child_data(children.collect());
    // SAFETY: these are the same values as in the valid `data`.
    unsafe { builder.build_unchecked() }
}
