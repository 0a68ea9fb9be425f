//! The queries, in three sets.

use arrow::datatypes::Schema;

use crate::data::Table;
use crate::untuned::Untuned;

const MILLION: usize = 1_000_000;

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

fn case(
    name: &str,
    table: Table,
    columns: &'static [&'static str],
    keys: &'static [&'static str],
    shape: Shape,
) -> Case {
    Case {
        name: name.into(),
        table,
        columns,
        keys,
        shape,
    }
}

fn by_k(name: &str, table: Table, shape: Shape) -> Case {
    case(name, table, &[], &["k"], shape)
}

/// Cases of one table are next to each other, so that it is generated once.
pub fn headline() -> Vec<Case> {
    use Shape::{Limit, Sort, Window};
    use Table::{Floats, Groups, Integers, Lineitem, Urls};
    const FOUR_KEYS: &[&str] = &["l_linenumber", "l_partkey", "l_suppkey", "l_orderkey"];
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

/// Inputs that no tuning has looked at.
pub fn untuned() -> Vec<Case> {
    let of = |kind: Untuned| {
        case(
            &format!("{kind:?}"),
            Table::Untuned(kind, 10 * MILLION),
            &[],
            kind.keys(),
            Shape::Sort,
        )
    };
    Untuned::ALL.map(of).into()
}

/// Small inputs and a small limit, where the extension must not be slower than DataFusion alone.
pub fn sizes() -> Vec<Case> {
    let sorts = (1..=7).map(|power| {
        by_k(
            &format!("1e{power}"),
            Table::Integers(10usize.pow(power)),
            Shape::Sort,
        )
    });
    sorts
        .chain([by_k(
            "limit_10_of_1e7",
            Table::Integers(10 * MILLION),
            Shape::Limit(10),
        )])
        .collect()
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
