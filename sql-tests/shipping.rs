//! A plan with our operators can be serialized, and optimized again, as DataFusion's own can.

use std::sync::Arc;

use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_gpu_sort::{GpuSortExt, SortReport};
use datafusion_proto::bytes::{physical_plan_from_bytes, physical_plan_to_bytes};
use tempfile::TempDir;

type Plan = Arc<dyn ExecutionPlan>;

const QUERIES: [&str; 8] = [
    "SELECT * FROM t ORDER BY k",
    "SELECT id + 1 FROM t ORDER BY k",
    "SELECT id + 1 FROM t ORDER BY k / 2.0 LIMIT 300",
    "SELECT id + 1 FROM t ORDER BY k LIMIT 15000 OFFSET 5",
    "SELECT id, rank() OVER (PARTITION BY id % 7 ORDER BY k) + 1 FROM t ORDER BY k",
    "SELECT DISTINCT ON (id % 700) id + 1 FROM t ORDER BY id % 700, k",
    "SELECT id, sum(k) OVER (ORDER BY k ROWS 2 PRECEDING) FROM t ORDER BY k LIMIT 50 OFFSET 5",
    "SELECT id % 7 AS g, median(k) FROM t GROUP BY g ORDER BY g",
];

async fn session(mode: &str) -> (SessionContext, TempDir) {
    let config = SessionConfig::new()
        .with_target_partitions(4)
        .with_batch_size(100);
    let (ctx, folder) = (
        SessionContext::new_with_config(config).with_gpu_sort(),
        TempDir::new().unwrap(),
    );
    let path = folder.path().join("t.parquet").display().to_string();
    for sql in [
        format!(
            "COPY (SELECT value AS id, value * 7919 % 20011 AS k FROM range(20000)) TO '{path}'"
        ),
        format!("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{path}'"),
        format!("SET gpu_sort.mode = '{mode}'"),
    ] {
        rows(&ctx, plan(&ctx, &sql).await).await;
    }
    (ctx, folder)
}

async fn plan(ctx: &SessionContext, sql: &str) -> Plan {
    ctx.sql(sql)
        .await
        .unwrap()
        .create_physical_plan()
        .await
        .unwrap()
}

async fn rows(ctx: &SessionContext, plan: Plan) -> String {
    let batches = collect(plan, ctx.task_ctx()).await.unwrap();
    pretty_format_batches(&batches).unwrap().to_string()
}

#[tokio::test]
async fn a_session_without_the_extension_runs_a_shipped_plan() {
    let ((ctx, folder), stock) = (session("auto").await, SessionContext::new());
    let out = folder.path().join("out.parquet");
    let copy = format!("COPY ({}) TO '{}'", QUERIES[0], out.display());
    for sql in QUERIES.into_iter().chain([copy.as_str()]) {
        let ours = plan(&ctx, sql).await;
        let shown = displayable(ours.as_ref()).indent(false).to_string();
        assert!(shown.contains("GpuSortExec") || shown.contains("CpuFallbackExec"));
        let bytes = physical_plan_to_bytes(ours.clone()).unwrap();
        let shipped = physical_plan_from_bytes(&bytes, &stock.task_ctx()).unwrap();
        assert!(
            rows(&stock, shipped).await == rows(&ctx, ours).await,
            "{sql}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plan_that_is_optimized_again_keeps_its_order() {
    let (ctx, _folder) = session("require").await;
    let state = ctx.state();
    for sql in QUERIES {
        let expected = rows(&ctx, plan(&ctx, sql).await).await;
        for rules in [state.physical_optimizers(), &PhysicalOptimizer::new().rules] {
            let mut again = plan(&ctx, sql).await;
            for rule in rules {
                again = rule.optimize(again, state.config_options()).unwrap();
            }
            let shown = displayable(again.as_ref()).indent(false).to_string();
            assert!(
                rows(&ctx, again.clone()).await == expected,
                "{sql}\n{shown}"
            );
            assert!(SortReport::of(again.as_ref()).gpu_sorts > 0, "{shown}");
        }
    }
}
