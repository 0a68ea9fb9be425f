//! `sort` and `sort_indices`.

use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use datafusion::config::ExtensionOptions;
use datafusion_gpu_sort::engine::SortKey;
use datafusion_gpu_sort::table::{self, Sorted, TableSort};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::exception;
use crate::runtime::wait;
use crate::table::{Indices, Input, Table};

/// The arguments, as `_request.py` has checked them.
#[derive(FromPyObject)]
pub struct Request {
    keys: Vec<Key>,
    limit: Option<usize>,
    mode: String,
    device: String,
}

#[derive(FromPyObject)]
struct Key {
    name: String,
    descending: bool,
    nulls_first: bool,
}

#[pyfunction]
pub fn sort(data: &Bound<'_, PyAny>, request: Request) -> PyResult<Table> {
    let (sort, input) = request.open(data)?;
    let table = input.read(data.py())?;
    wait(data.py(), async move {
        Ok(result(sort.rows(&table).await?, &table))
    })
}

#[pyfunction]
pub fn sort_indices(data: &Bound<'_, PyAny>, request: Request) -> PyResult<Py<Indices>> {
    let (sort, input) = request.open(data)?;
    let table = input.read_columns(data.py())?;
    let indices = wait(data.py(), async move {
        Ok(result(sort.indices(&table).await?, &table))
    })?;
    Py::new(
        data.py(),
        PyClassInitializer::from(indices).add_subclass(Indices),
    )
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
    /// Reads no rows, so that a mistake does not use up a stream.
    fn open(self, data: &Bound<'_, PyAny>) -> PyResult<(TableSort, Input)> {
        let mut sort = TableSort::by(vec![]);
        sort.limit = self.limit;
        sort.options.set("mode", &self.mode).map_err(exception)?;
        sort.options
            .set("device", &self.device)
            .map_err(exception)?;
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
        let message = format!("there is {fault} column {:?} among {names:?}", self.name);
        Err(PyValueError::new_err(message))
    }
}
