//! Tables on their way in and out, through Arrow's C interfaces.

use std::time::Instant;

use arrow::array::{Array, UInt64Array};
use arrow::compute::concat;
use arrow::error::ArrowError;
use arrow::ffi::to_ffi;
use datafusion_gpu_sort::readers::with_index_column;
use datafusion_gpu_sort::table;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::exception;
use crate::export::stream_of;
use crate::runtime::{SIGNAL_INTERVAL, check_process};
use crate::stream::Stream;

/// The stream of a Python object, not yet read.
pub struct Input(Stream);

impl Input {
    pub fn open(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        check_process()?;
        Stream::open(data).map(Self)
    }

    pub fn schema(&self) -> arrow::datatypes::SchemaRef {
        self.0.schema.clone()
    }

    /// The rows, with a column for the labels that pandas gave them.
    pub fn read(self, py: Python<'_>) -> PyResult<table::Table> {
        with_index_column(&self.read_columns(py)?).map_err(exception)
    }

    /// Reads on the calling thread, since a producer may be tied to it, and without the GIL.
    pub fn read_columns(mut self, py: Python<'_>) -> PyResult<table::Table> {
        let mut batches = vec![];
        let mut read_a_while = || -> Result<bool, ArrowError> {
            let start = Instant::now();
            while let Some(batch) = self.0.next_batch()? {
                batches.push(batch);
                if start.elapsed() > SIGNAL_INTERVAL {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let mut read_all = || {
            while py.detach(&mut read_a_while).map_err(exception)? {
                py.check_signals()?;
            }
            PyResult::Ok(())
        };
        let (outcome, schema) = (read_all(), self.schema());
        // A producer may wait here for threads of its own that need the GIL.
        py.detach(|| drop(self));
        outcome?;
        table::Table::try_new(schema, batches).map_err(exception)
    }
}

/// Rows in memory. Any Arrow library takes them with no copy, as often as it likes.
#[pyclass(frozen, subclass, module = "datafusion_gpu_sort")]
pub struct Table {
    pub rows: table::Table,
    /// The input rows that the GPU sorted.
    #[pyo3(get)]
    pub gpu_rows: usize,
    /// A reason for each sort that the CPU did.
    #[pyo3(get)]
    pub fallback_reasons: Vec<String>,
}

#[pymethods]
impl Table {
    /// The names of the columns.
    #[getter]
    fn column_names(&self) -> Vec<&String> {
        let fields = self.rows.schema().fields().iter();
        fields.map(|field| field.name()).collect()
    }

    fn __len__(&self) -> usize {
        self.rows.num_rows()
    }

    fn __repr__(&self) -> String {
        let (rows, columns) = (self.__len__(), self.column_names());
        format!("<datafusion_gpu_sort.Table: {rows} rows of {columns:?}>")
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer keep its own schema.
        drop(requested_schema);
        let stream = stream_of(&self.rows).map_err(exception)?;
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }
}

/// A table of the one column `index`, which is also an array.
#[pyclass(frozen, extends = Table, module = "datafusion_gpu_sort")]
pub struct Indices;

#[pymethods]
impl Indices {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        this: &Bound<'py, Self>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
        drop(requested_schema);
        let (py, batches) = (this.py(), this.as_super().get().rows.batches());
        let chunks: Vec<_> = batches.iter().map(|rows| rows.column(0).as_ref()).collect();
        let whole = match chunks.is_empty() {
            true => UInt64Array::new_null(0).into_data(),
            false => py
                .detach(|| concat(&chunks))
                .map_err(exception)?
                .into_data(),
        };
        let (array, schema) = to_ffi(&whole).map_err(exception)?;
        Ok((
            PyCapsule::new_with_value(py, schema, c"arrow_schema")?,
            PyCapsule::new_with_value(py, array, c"arrow_array")?,
        ))
    }
}
