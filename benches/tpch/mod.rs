//! TPC-H's tables and queries, for the benchmark and the tests.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use datafusion::datasource::MemTable;
use datafusion::prelude::SessionContext;
use rayon::prelude::*;
use tpchgen::generators::*;
use tpchgen::q_and_a::queries::query;
use tpchgen_arrow::*;

/// The parameters of each query, which the specification gives for scale factor 1.
const PARAMETERS: [&str; 22] = [
    "90",
    "15|BRASS|EUROPE",
    "BUILDING|1995-03-15",
    "1993-07-01",
    "ASIA|1994-01-01",
    "1994-01-01|0.06|24",
    "FRANCE|GERMANY",
    "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "GERMANY|0.0001",
    "MAIL|SHIP|1994-01-01",
    "special|requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9",
    "Brand#23|MED BOX",
    "300",
    "Brand#12|Brand#23|Brand#34|1|10|20",
    "forest|1994-01-01|CANADA",
    "SAUDI ARABIA",
    "13|31|23|29|30|18|17",
];

/// A table's name and its partitions.
pub type Table = (&'static str, Vec<Vec<RecordBatch>>);

/// Every table. Those that grow with `scale` have this many partitions.
pub fn tables(scale: f64, partitions: i32) -> [Table; 8] {
    macro_rules! table {
        ($name:literal, $arrow:ident, $generator:ident, $parts:expr) => {
            (
                $name,
                in_parts($parts, |part| {
                    $arrow::new($generator::new(scale, part, $parts))
                }),
            )
        };
    }
    [
        table!("customer", CustomerArrow, CustomerGenerator, partitions),
        table!("lineitem", LineItemArrow, LineItemGenerator, partitions),
        table!("nation", NationArrow, NationGenerator, 1),
        table!("orders", OrderArrow, OrderGenerator, partitions),
        table!("part", PartArrow, PartGenerator, partitions),
        table!("partsupp", PartSuppArrow, PartSuppGenerator, partitions),
        table!("region", RegionArrow, RegionGenerator, 1),
        table!("supplier", SupplierArrow, SupplierGenerator, partitions),
    ]
}

/// Reads a table's parts, which count from 1, in parallel.
pub fn in_parts<R: RecordBatchReader>(
    parts: i32,
    reader: impl Fn(i32) -> R + Sync,
) -> Vec<Vec<RecordBatch>> {
    let read = |part| reader(part).map(Result::unwrap).collect();
    (1..=parts).into_par_iter().map(read).collect()
}

pub fn register(ctx: &SessionContext, (name, partitions): Table) {
    let table = MemTable::try_new(partitions[0][0].schema(), partitions);
    ctx.register_table(name, Arc::new(table.unwrap())).unwrap();
}

/// The statements of a query, of which one is a `select`. They have no LIMIT, so all rows are sorted.
pub fn statements(number: usize, scale: f64) -> Vec<String> {
    let parameters = match number {
        11 if scale > 1.0 => format!("GERMANY|{}", 0.0001 / scale),
        // The specification's selects next to nothing at a small scale.
        18 if scale < 1.0 => "250".into(),
        _ => PARAMETERS[number - 1].into(),
    };
    let parameters: Vec<_> = parameters.split('|').collect();
    let template = query(number as i32)
        .unwrap()
        .replace(":s", "")
        .replace("day (3)", "day");
    // From the last, so that `:1` does not match the start of `:10`.
    let numbered = parameters.iter().enumerate().rev();
    let text = numbered.fold(template, |sql, (index, value)| {
        sql.replace(&format!(":{}", index + 1), value)
    });
    let statements = text.split(';').map(str::trim).filter(|sql| !sql.is_empty());
    statements.map(Into::into).collect()
}
