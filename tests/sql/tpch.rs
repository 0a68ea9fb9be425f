//! TPC-H's 22 queries, against DataFusion's own answers.

#[path = "../../benches/tpch/mod.rs"]
mod workload;

use crate::harness::Session;

const SCALE: f64 = 0.01;

fn session() -> Session {
    let session = Session::new();
    for table in workload::tables(SCALE, 1) {
        workload::register(&session.ctx, table);
    }
    session
}

/// Returns how many sorts the GPU did.
async fn check_all(session: Session) -> usize {
    let mut gpu_sorts = 0;
    for number in 1..=22 {
        for sql in &workload::statements(number, SCALE) {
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
