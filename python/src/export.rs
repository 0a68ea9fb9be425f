//! Writes Arrow's C stream. Arrow's own writer drops the flag that says a map's keys are sorted.

use std::ffi::{c_char, c_int};
use std::{ptr, vec};

use arrow::array::{Array, ArrayData, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::error::Result;
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow::ffi_stream::FFI_ArrowArrayStream;
use datafusion_gpu_sort::table::Table;

const MAP_KEYS_SORTED: i64 = 4;
const EINVAL: c_int = 22;

struct State {
    schema: SchemaRef,
    batches: vec::IntoIter<RecordBatch>,
}

/// A stream of the table's batches. Any error comes now, and none from the stream.
pub fn stream_of(table: &Table) -> Result<FFI_ArrowArrayStream> {
    export_schema(table.schema())?;
    let state = State {
        schema: table.schema().clone(),
        batches: Vec::from(table.batches()).into_iter(),
    };
    Ok(FFI_ArrowArrayStream {
        get_schema: Some(get_schema),
        get_next: Some(get_next),
        get_last_error: Some(get_last_error),
        release: Some(release),
        private_data: Box::into_raw(Box::new(state)).cast(),
    })
}

fn export_schema(schema: &Schema) -> Result<FFI_ArrowSchema> {
    let mut exported = FFI_ArrowSchema::try_from(schema)?;
    let types = ArrayData::new_empty(&DataType::Struct(schema.fields().clone()));
    flag_sorted_maps(&mut exported, &types);
    Ok(exported)
}

/// `types` is any array of the type that `schema` was exported from.
fn flag_sorted_maps(schema: &mut FFI_ArrowSchema, types: &ArrayData) {
    if matches!(types.data_type(), DataType::Map(_, true)) {
        schema.flags |= MAP_KEYS_SORTED;
    }
    for (index, types) in types.child_data().iter().enumerate() {
        // SAFETY: the schema owns a dictionary or else a child for each child of the array.
        let child = unsafe {
            schema
                .dictionary
                .as_mut()
                .unwrap_or_else(|| &mut **schema.children.add(index))
        };
        flag_sorted_maps(child, types);
    }
}

unsafe extern "C" fn get_schema(
    stream: *mut FFI_ArrowArrayStream,
    out: *mut FFI_ArrowSchema,
) -> c_int {
    // SAFETY: the consumer passes a live stream of ours, and room for a schema.
    unsafe {
        let state = &*(*stream).private_data.cast::<State>();
        export_schema(&state.schema)
            .map(|schema| out.write(schema))
            .map_or(EINVAL, |()| 0)
    }
}

unsafe extern "C" fn get_next(
    stream: *mut FFI_ArrowArrayStream,
    out: *mut FFI_ArrowArray,
) -> c_int {
    let export = |batch| FFI_ArrowArray::new(&StructArray::from(batch).into_data());
    // SAFETY: the consumer passes a live stream of ours that no other thread uses, and room for an array.
    unsafe {
        let state = &mut *(*stream).private_data.cast::<State>();
        out.write(
            state
                .batches
                .next()
                .map_or_else(FFI_ArrowArray::empty, export),
        );
    }
    0
}

extern "C" fn get_last_error(_: *mut FFI_ArrowArrayStream) -> *const c_char {
    ptr::null()
}

unsafe extern "C" fn release(stream: *mut FFI_ArrowArrayStream) {
    // SAFETY: the consumer passes a live stream of ours, and releases it once.
    unsafe {
        drop(Box::from_raw((*stream).private_data.cast::<State>()));
        (*stream).release = None;
    }
}
