//! The headline set: its tables, its queries, and the check of their answers.

mod data;
mod verify;

use arrow::datatypes::Schema;

pub use data::Table;
pub use verify::verify;

const MILLION: usize = 1_000_000;

pub struct Case {
    /// The same as in `peers.py`.
    pub name: &'static str,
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

/// Cases of one table are next to each other, so that it is generated once.
pub fn cases() -> Vec<Case> {
    use Shape::{Limit, Sort, Window};
    use Table::{Floats, Groups, Integers, Lineitem, Urls};
    const FOUR_KEYS: &[&str] = &["l_linenumber", "l_partkey", "l_suppkey", "l_orderkey"];
    let case = |name, table, columns, keys, shape| Case {
        name,
        table,
        columns,
        keys,
        shape,
    };
    let by_k = |name, table, shape| case(name, table, &[], &["k"], shape);
    let lineitem = |name, columns, keys| case(name, Lineitem(5.0), columns, keys, Sort);
    vec![
        by_k("i64_1M", Integers(MILLION), Sort),
        by_k("i64_10M", Integers(10 * MILLION), Sort),
        by_k("i64_100M", Integers(100 * MILLION), Sort),
        by_k("limit_1M_of_100M", Integers(100 * MILLION), Limit(MILLION)),
        by_k("f64_nulls_100M", Floats(100 * MILLION), Sort),
        by_k("url_20M", Urls(20 * MILLION), Sort),
        case("two_keys_50M", Groups(50 * MILLION), &[], &["g", "k"], Sort),
        case("window_50M", Groups(50 * MILLION), &[], &["g", "k"], Window),
        lineitem("lineitem_four_keys", FOUR_KEYS, FOUR_KEYS),
        lineitem(
            "lineitem_comment",
            &["l_comment", "l_orderkey"],
            &["l_comment"],
        ),
        lineitem("lineitem_all_columns", &[], &["l_shipdate", "l_partkey"]),
    ]
}

impl Case {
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
