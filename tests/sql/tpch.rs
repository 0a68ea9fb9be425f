//! TPC-H's 22 queries, against DataFusion's own answers.

use std::sync::Arc;

use arrow::array::RecordBatchReader;
use datafusion::datasource::MemTable;
use tpchgen::generators::*;
use tpchgen::q_and_a::queries::query;
use tpchgen_arrow::*;

use crate::harness::Session;

const SCALE: f64 = 0.01;

/// The parameters of each query. Where the specification's select nothing at this scale, others.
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
    "250",
    "Brand#12|Brand#23|Brand#34|1|10|20",
    "forest|1994-01-01|CANADA",
    "SAUDI ARABIA",
    "13|31|23|29|30|18|17",
];

fn session() -> Session {
    let session = Session::new();
    let tables: [(_, Box<dyn RecordBatchReader>); 8] = [
        (
            "customer",
            Box::new(CustomerArrow::new(CustomerGenerator::new(SCALE, 1, 1))),
        ),
        (
            "lineitem",
            Box::new(LineItemArrow::new(LineItemGenerator::new(SCALE, 1, 1))),
        ),
        (
            "nation",
            Box::new(NationArrow::new(NationGenerator::new(SCALE, 1, 1))),
        ),
        (
            "orders",
            Box::new(OrderArrow::new(OrderGenerator::new(SCALE, 1, 1))),
        ),
        (
            "part",
            Box::new(PartArrow::new(PartGenerator::new(SCALE, 1, 1))),
        ),
        (
            "partsupp",
            Box::new(PartSuppArrow::new(PartSuppGenerator::new(SCALE, 1, 1))),
        ),
        (
            "region",
            Box::new(RegionArrow::new(RegionGenerator::new(SCALE, 1, 1))),
        ),
        (
            "supplier",
            Box::new(SupplierArrow::new(SupplierGenerator::new(SCALE, 1, 1))),
        ),
    ];
    for (name, rows) in tables {
        let table = MemTable::try_new(rows.schema(), vec![rows.map(Result::unwrap).collect()]);
        session
            .ctx
            .register_table(name, Arc::new(table.unwrap()))
            .unwrap();
    }
    session
}

fn statements(number: usize) -> String {
    let template = query(number as i32)
        .unwrap()
        .replace(":s", "")
        .replace("day (3)", "day");
    let parameters: Vec<_> = PARAMETERS[number - 1].split('|').collect();
    // From the last, so that `:1` does not match the start of `:10`.
    let numbered = parameters.iter().enumerate().rev();
    numbered.fold(template, |sql, (index, value)| {
        sql.replace(&format!(":{}", index + 1), value)
    })
}

/// Returns how many sorts the GPU did.
async fn check_all(session: Session) -> usize {
    let mut gpu_sorts = 0;
    for number in 1..=22 {
        for sql in statements(number)
            .split(';')
            .map(str::trim)
            .filter(|sql| !sql.is_empty())
        {
            let answer = session.run(sql).await;
            if !sql.starts_with("select") {
                continue;
            }
            println!("Q{number}");
            assert!(answer.rows() > 0);
            assert!(
                answer.report.gpu_sorts > 0 || !sql.contains("order by"),
                "{}",
                answer.plan
            );
            assert_eq!(answer.report.fallback_reasons, [""; 0]);
            // Ties in Q11's order are left open, and no other query has any at this scale.
            match number {
                11 => session.check_rows(sql, &answer).await,
                _ => session.check_order(sql, &answer).await,
            }
            gpu_sorts += answer.report.gpu_sorts;
        }
    }
    gpu_sorts
}

#[tokio::test(flavor = "multi_thread")]
async fn with_hash_joins() {
    assert_eq!(check_all(session()).await, 18);
}

#[tokio::test(flavor = "multi_thread")]
async fn with_merge_joins() {
    let session = session().set("datafusion.optimizer.prefer_hash_join", false);
    assert!(check_all(session).await > 100);
}
