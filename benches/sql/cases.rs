//! A query and the table that it reads.

use arrow::array::RecordBatch;

use crate::data::Table;
use crate::options;

/// A sort of all columns by `k`.
pub struct Case {
    pub name: String,
    pub table: Table,
    pub limit: Option<usize>,
}

impl Case {
    pub fn sort(name: impl Into<String>, table: Table) -> Self {
        Self {
            name: name.into(),
            table,
            limit: None,
        }
    }

    pub fn with_limit(self, rows: usize) -> Self {
        Self {
            limit: Some(rows),
            ..self
        }
    }

    /// The query, over a table named `t`.
    pub fn sql(&self) -> String {
        let limit = self.limit.map(|rows| format!(" LIMIT {rows}"));
        format!("SELECT * FROM t ORDER BY k{}", limit.unwrap_or_default())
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
