//! Tables on their way in and out, through Arrow's C interfaces.

use std::time::Instant;

use arrow::array::{Array, AsArray, RecordBatch, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::UInt64Type;
use arrow::error::ArrowError;
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use datafusion_gpu_sort::progress::SortProgress;
use datafusion_gpu_sort::readers::with_index_column;
use datafusion_gpu_sort::table;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::exception;
use crate::export::stream_of;
use crate::preview;
use crate::progress::Line;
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
        let mut read_a_while = |batches: &mut Vec<_>| -> Result<bool, ArrowError> {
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
            let mut line = Line::new(py);
            while py
                .detach(|| read_a_while(&mut batches))
                .map_err(exception)?
            {
                py.check_signals()?;
                line.show(Some(SortProgress {
                    read: Some(batches.iter().map(RecordBatch::num_rows).sum()),
                    ..SortProgress::default()
                }))?;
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

/// The rows of a result. `_results.py` has the classes that users see.
#[pyclass(frozen, module = "datafusion_gpu_sort._native")]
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

    fn first_rows(&self) -> PyResult<String> {
        preview::first_rows(&self.rows).map_err(exception)
    }

    fn plans(&self) -> String {
        preview::plans(&self.rows)
    }

    /// The capsules of the first column as one array, which is a copy if there are several batches.
    fn first_column<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
        let (field, batches) = (self.rows.schema().field(0), self.rows.batches());
        let chunks: Vec<_> = batches.iter().map(|rows| rows.column(0).as_ref()).collect();
        let whole = match chunks.is_empty() {
            true => new_empty_array(field.data_type()),
            false => py.detach(|| concat(&chunks)).map_err(exception)?,
        };
        let schema = FFI_ArrowSchema::try_from(field).map_err(exception)?;
        let array = FFI_ArrowArray::new(&whole.to_data());
        Ok((
            PyCapsule::new_with_value(py, schema, c"arrow_schema")?,
            PyCapsule::new_with_value(py, array, c"arrow_array")?,
        ))
    }

    /// Where the values of a result of `sort_indices` are, for as long as it lives.
    fn indices_address(&self) -> usize {
        let indices = self.rows.batches()[0]
            .column(0)
            .as_primitive::<UInt64Type>();
        indices.values().as_ptr() as usize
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
