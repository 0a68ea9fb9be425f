//! `sort` and `sort_indices`.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt64Array};
use arrow::compute::SortOptions;
use arrow::datatypes::{Schema, UInt64Type};
use datafusion::config::ExtensionOptions;
use datafusion::error::Result;
use datafusion_gpu_sort::GpuSortOptions;
use datafusion_gpu_sort::engine::SortKey;
use datafusion_gpu_sort::table::{self, Sorted, TableSort};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::error::exception;
use crate::runtime::wait_showing;
use crate::table::{Input, Table};

/// The arguments, as `_request.py` has checked them.
#[derive(FromPyObject)]
pub struct Request {
    pub keys: Vec<Key>,
    limit: Option<usize>,
    mode: String,
    device: String,
}

#[derive(FromPyObject)]
pub struct Key {
    pub name: String,
    pub descending: bool,
    pub nulls_first: bool,
    /// What to add to the error if there is no such column.
    hint: String,
}

#[pyfunction]
pub fn sort(data: &Bound<'_, PyAny>, request: Request) -> PyResult<Table> {
    let (sort, input) = request.open(data)?;
    let table = input.read(data.py())?;
    let progress = sort.progress.clone();
    let work = async move { Ok(result(sort.rows(&table).await?, &table)) };
    wait_showing(data.py(), || Some(progress.now()), work)
}

#[pyfunction]
pub fn sort_indices(data: &Bound<'_, PyAny>, request: Request) -> PyResult<Table> {
    let (sort, input) = request.open(data)?;
    let table = input.read_columns(data.py())?;
    let progress = sort.progress.clone();
    let work = async move {
        let mut sorted = sort.indices(&table).await?;
        sorted.table = in_one_batch(&sorted.table)?;
        Ok(result(sorted, &table))
    };
    wait_showing(data.py(), || Some(progress.now()), work)
}

/// numpy needs one buffer. Its pages are faulted in on every core.
fn in_one_batch(indices: &table::Table) -> Result<table::Table> {
    let mut whole = vec![0; indices.num_rows()];
    let mut rest = &mut whole[..];
    let copies = indices.batches().iter().filter_map(|batch| {
        let from = batch.column(0).as_primitive::<UInt64Type>().values();
        Some((rest.split_off_mut(..from.len())?, from))
    });
    let copies = Vec::from_iter(copies).into_par_iter();
    copies.for_each(|(to, from)| to.copy_from_slice(from));
    let (schema, whole) = (indices.schema(), Arc::new(UInt64Array::from(whole)));
    let batch = RecordBatch::try_new(schema.clone(), vec![whole])?;
    table::Table::try_new(schema.clone(), vec![batch])
}

fn result(sorted: Sorted, input: &table::Table) -> Table {
    Table {
        rows: sorted.table,
        gpu_rows: match sorted.fallback_reason {
            None => input.num_rows(),
            Some(_) => 0,
        },
        fallback_reasons: Vec::from_iter(sorted.fallback_reason),
    }
}

impl Request {
    pub fn options(&self) -> Result<GpuSortOptions> {
        let mut options = GpuSortOptions::default();
        options.set("mode", &self.mode)?;
        options.set("device", &self.device)?;
        Ok(options)
    }

    /// Reads no rows, so that a mistake does not use up a stream.
    fn open(self, data: &Bound<'_, PyAny>) -> PyResult<(TableSort, Input)> {
        let mut sort = TableSort::by(vec![]);
        sort.limit = self.limit;
        sort.options = self.options().map_err(exception)?;
        let input = Input::open(data)?;
        let keys = self.keys.iter().map(|key| key.find_in(&input.schema()));
        sort.keys = keys.collect::<PyResult<_>>()?;
        Ok((sort, input))
    }
}

impl Key {
    fn find_in(&self, schema: &Schema) -> PyResult<SortKey> {
        let names: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
        let mut matches = (0..names.len()).filter(|&column| *names[column] == self.name);
        let fault = match (matches.next(), matches.next()) {
            (Some(column), None) => {
                let options = SortOptions::new(self.descending, self.nulls_first);
                return Ok(SortKey { column, options });
            }
            (None, _) => "no",
            _ => "more than one",
        };
        let Self { name, hint, .. } = self;
        let message = format!("there is {fault} column {name:?} among {names:?}{hint}");
        Err(PyValueError::new_err(message))
    }
}
