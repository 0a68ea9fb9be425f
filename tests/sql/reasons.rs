//! The reasons for windows and ordered aggregates that stay on the CPU. None is an error under
//! `require`.

use std::sync::Arc;

use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion_gpu_sort::{CpuReason, GpuSortRule, SortReport};

use crate::harness::Session;

fn session() -> Session {
    Session::new().table_and_sorted_copy(1000)
}

/// Checks that each query has DataFusion's rows, and just the one reason that ends as given.
async fn check(cases: &[(&str, &str)]) {
    let session = session();
    for (sql, ending) in cases {
        let answer = session.run(sql).await;
        let reason = format!("the GPU does not compute {ending}");
        let given = answer.report.other_cpu_reasons.iter();
        assert_eq!(
            Vec::from_iter(given.map(ToString::to_string)),
            [&*reason],
            "{}",
            answer.plan
        );
        assert!(answer.plan.contains(&reason), "{}", answer.plan);
        assert_eq!(answer.report.cpu_reasons, [], "{}", answer.plan);
        session.check_rows(sql, &answer).await;
    }
}

#[tokio::test]
async fn windows() {
    check(&[
        (
            "SELECT bit_xor(k) OVER (PARTITION BY g ORDER BY id) FROM t",
            "bit_xor in a window",
        ),
        (
            "SELECT median(k) OVER (ORDER BY id ROWS 3 PRECEDING) FROM t",
            "median in a window",
        ),
        (
            "SELECT count(DISTINCT k) OVER (ORDER BY id) FROM t",
            "count with DISTINCT",
        ),
        (
            "SELECT max([k]) OVER (ORDER BY id) FROM t",
            "max for these types or keys",
        ),
        (
            "SELECT rank() OVER w, bit_or(k) OVER w FROM t WINDOW w AS (ORDER BY id)",
            "bit_or in a window",
        ),
    ])
    .await;
}

#[tokio::test]
async fn ordered_aggregates() {
    check(&[
        (
            "SELECT g, median(DISTINCT k), max(DISTINCT id) FROM t GROUP BY g",
            "median with DISTINCT",
        ),
        (
            "SELECT g, median(k), bit_or(k) FROM t GROUP BY g",
            "bit_or beside an ordered aggregate",
        ),
        (
            "SELECT g, nth_value(k, 2 ORDER BY id) FROM t GROUP BY g",
            "nth_value as an aggregate",
        ),
        (
            "SELECT g, median(k) FROM t GROUP BY ROLLUP (g)",
            "median with grouping sets",
        ),
        (
            "SELECT first_value(k ORDER BY [id]) FROM t",
            "first_value ordered by nested values",
        ),
        (
            "SELECT first_value(k ORDER BY id) FROM t GROUP BY g / 2.0",
            "first_value grouped by floats or nested values",
        ),
    ])
    .await;
}

#[tokio::test]
async fn other_aggregates_need_no_reason() {
    let sql = "SELECT g, sum(k ORDER BY id), min(k), array_agg(k) FROM t GROUP BY g";
    assert!(!session().explain(sql).await.contains("CpuFallbackExec"));
}

#[tokio::test]
async fn the_remedy_for_a_shift_under_a_limit_works() {
    let session = session();
    let direct = "SELECT lag(k + 1) OVER (PARTITION BY g ORDER BY id) FROM t LIMIT 3";
    let plan = session.explain(direct).await;
    assert!(
        plan.contains("lag fails, remedy=compute the expression in a subquery"),
        "{plan}"
    );
    let remedied = "SELECT lag(n) OVER (PARTITION BY g ORDER BY id)
        FROM (SELECT *, k + 1 AS n FROM t) LIMIT 3";
    let plan = session.explain(remedied).await;
    assert!(plan.contains("window=[lag"), "{plan}");
}

#[tokio::test]
async fn a_sort_of_sorted_input() {
    let ctx = session().ctx;
    let scan = ctx.table("sorted").await.unwrap();
    let scan = scan.create_physical_plan().await.unwrap();
    let sort = SortExec::new(scan.output_ordering().unwrap().clone(), scan);
    let sort = Arc::new(sort.with_preserve_partitioning(true));
    let plan = GpuSortRule.optimize(sort, ctx.state().config_options());
    let report = SortReport::of(plan.unwrap().as_ref());
    assert_eq!(report.other_cpu_reasons, [CpuReason::AlreadySorted]);
}
