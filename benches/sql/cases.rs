//! A query and the table that it reads.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use crate::data::Table;
use crate::options;

pub struct Case {
    pub name: String,
    pub table: Table,
    /// Every column if there are none.
    pub columns: &'static [&'static str],
    pub keys: &'static [&'static str],
    pub shape: Shape,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Sort,
    Limit(usize),
    /// `row_number()` over partitions of the first key.
    Window,
}

impl Case {
    /// All columns, by `k`.
    pub fn by_k(name: impl Into<String>, table: Table, shape: Shape) -> Self {
        Self {
            name: name.into(),
            table,
            columns: &[],
            keys: &["k"],
            shape,
        }
    }

    /// The query, over a table named `t`.
    pub fn sql(&self) -> String {
        let columns = match self.columns {
            [] => "*".into(),
            columns => columns.join(", "),
        };
        let keys = self.keys.join(", ");
        match self.shape {
            Shape::Sort => format!("SELECT {columns} FROM t ORDER BY {keys}"),
            Shape::Limit(rows) => format!("SELECT {columns} FROM t ORDER BY {keys} LIMIT {rows}"),
            Shape::Window => format!(
                "SELECT {columns}, row_number() OVER (PARTITION BY {} ORDER BY {}) FROM t",
                self.keys[0],
                self.keys[1..].join(", ")
            ),
        }
    }

    /// The names of the input columns that the query reads.
    pub fn columns_read(&self, input: &Schema) -> Vec<String> {
        match self.columns {
            [] => input
                .fields()
                .iter()
                .map(|field| field.name().clone())
                .collect(),
            columns => columns.iter().map(ToString::to_string).collect(),
        }
    }
}

/// Generates each table that a chosen case reads, and visits it with those cases.
///
/// Cases of one table must be next to each other, or it is generated again.
pub fn for_each_table(
    set: &str,
    mut cases: Vec<Case>,
    mut visit: impl FnMut(&[RecordBatch], &[Case]),
) {
    cases.retain(|case| options::chosen(set, &case.name));
    for cases in cases.chunk_by(|a, b| a.table == b.table) {
        visit(&cases[0].table.generate(), cases);
    }
}
