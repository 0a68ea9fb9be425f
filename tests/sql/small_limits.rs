//! A LIMIT that stays on the CPU, or has an OFFSET, gives the rows of the full sort.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use arrow::datatypes::{DataType, Float64Type};
use rand::seq::IndexedRandom;

use crate::harness::{Session, numbers};
use crate::oracle::{assert_equal, whole_rows};
use crate::property::{DIRECTIONS, seeded, table};
use crate::random::{all_types, layered_types};

#[tokio::test]
async fn top_k_agrees_with_the_full_sort_on_every_type() {
    let mut rng = seeded(41);
    // DataFusion panics when it prints a threshold that is the least `Date64`.
    let is_printable = |data_type: &DataType| !data_type.to_string().contains("Date64");
    let types = [all_types(), layered_types()].concat();
    for data_type in types.into_iter().filter(is_printable) {
        let types = [data_type.clone(), DataType::Float32];
        let session = Session::new()
            .set("gpu_sort.mode", "auto")
            .table(table(&types, 200, &mut rng));
        for direction in DIRECTIONS {
            let second = DIRECTIONS.choose(&mut rng).unwrap();
            let full = format!("SELECT id FROM t ORDER BY c0 {direction}, c1 {second}, id");
            let limit = *[1, 7, 60].choose(&mut rng).unwrap();
            let top = session.run(&format!("{full} LIMIT {limit}")).await;
            assert!(top.plan.contains("TopK"), "{}", top.plan);
            let expected = whole_rows(&session.stock(&full).await);
            assert_equal(
                &whole_rows(&top),
                &expected[..limit],
                &format!("{data_type}: {full}"),
            );
        }
    }
}

#[tokio::test]
async fn top_k_tells_the_zeros_apart_on_either_side_of_a_fallback() {
    for limit in [1, 10_001] {
        let zeros = |zero| Arc::new(Float64Array::from(vec![zero; limit])) as ArrayRef;
        let session = Session::new()
            .set("gpu_sort.mode", "auto")
            .keys([zeros(0.0), zeros(-0.0)]);
        let session = session.set("datafusion.execution.target_partitions", 1);
        let answer = session
            .run(&format!("SELECT k FROM t ORDER BY k LIMIT {limit}"))
            .await;
        assert_eq!((answer.report.gpu_sorts, answer.rows()), (0, limit));
        let keys = answer.column(0);
        assert!(
            keys.as_primitive::<Float64Type>()
                .values()
                .iter()
                .all(|k| k.is_sign_negative())
        );
    }
}

#[tokio::test]
async fn no_sort_moves_below_an_offset() {
    let ids = |ids: &[i64]| Arc::new(Int64Array::from(ids.to_vec())) as ArrayRef;
    for mode in ["auto", "require"] {
        let session = Session::new().set("gpu_sort.mode", mode).table(numbers(12));
        let session = session.set("datafusion.execution.target_partitions", 1);
        for inner in ["LIMIT 6 OFFSET 3", "ORDER BY id LIMIT 6 OFFSET 3"] {
            for (outer, expected) in [
                ("id FROM # ORDER BY id DESC", &[8, 7, 6, 5, 4, 3][..]),
                ("id FROM # ORDER BY id, k", &[3, 4, 5, 6, 7, 8]),
                ("id FROM # ORDER BY id LIMIT 2", &[3, 4]),
                ("max(id) OVER (ORDER BY id DESC) FROM #", &[8; 6]),
            ] {
                let sql =
                    format!("SELECT {outer}").replace('#', &format!("(SELECT * FROM t {inner})"));
                let answer = session.run(&sql).await;
                assert_eq!(&answer.column(0), &ids(expected), "{sql}\n{}", answer.plan);
            }
        }
    }
}
