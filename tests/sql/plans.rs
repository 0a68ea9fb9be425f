//! What the rule makes of each kind of plan.

use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::{collect, displayable};
use datafusion_gpu_sort::{GpuSortRule, SortReport};
use insta::assert_snapshot;

use crate::harness::Session;

fn session() -> Session {
    Session::new().table_and_sorted_copy(1000)
}

/// The plan, with only the names of DataFusion's own operators.
async fn outline(session: Session, sql: &str) -> String {
    let plan = session.explain(sql).await;
    let lines = plan.lines().map(|line| match line.split_once(':') {
        Some((name, _)) if !name.contains("GpuSort") && !name.contains("CpuFallback") => name,
        _ => line,
    });
    // The names of calls are long, and are DataFusion's.
    let lines = lines.map(|line| match line.split_once("projection=[") {
        Some((before, rest)) if rest.contains('(') => {
            let after = ["], partition", "], group_by"]
                .iter()
                .filter_map(|next| rest.find(next))
                .min();
            format!("{before}projection=[..{}", &rest[after.unwrap()..])
        }
        _ => line.into(),
    });
    Vec::from_iter(lines).join("\n")
}

async fn required(sql: &str) -> String {
    outline(session(), sql).await
}

async fn auto(sql: &str) -> String {
    outline(session().set("gpu_sort.mode", "auto"), sql).await
}

#[tokio::test]
async fn order_by() {
    assert_snapshot!(required("SELECT * FROM t ORDER BY k DESC, g + 1").await, @"
    GpuSortExec: expr=[k@1 DESC, g@0 + 1 ASC NULLS LAST], partitions=merged
      DataSourceExec
    ");
    assert_snapshot!(required("SELECT id FROM t ORDER BY k").await, @"
    GpuSortExec: expr=[k@0 ASC NULLS LAST], projection=[id@1], partitions=merged
      DataSourceExec
    ");
}

#[tokio::test]
async fn limits() {
    assert_snapshot!(auto("SELECT * FROM t ORDER BY k LIMIT 10 OFFSET 5").await, @"
    GlobalLimitExec
      CpuFallbackExec: reason=a LIMIT of 15 is at most 500, remedy=set gpu_sort.mode to 'require'
        SortPreservingMergeExec
          SortExec
            DataSourceExec
    ");
    assert_snapshot!(required("SELECT * FROM t ORDER BY k LIMIT 10 OFFSET 5").await, @"
    GlobalLimitExec
      GpuSortExec: expr=[k@1 ASC NULLS LAST], fetch=15, partitions=merged
        DataSourceExec
    ");
    assert_snapshot!(auto("SELECT * FROM t ORDER BY k LIMIT 1000000").await, @"
    GpuSortExec: expr=[k@1 ASC NULLS LAST], fetch=1000000, partitions=merged
      DataSourceExec
    ");
}

#[tokio::test]
async fn input_sorted_on_a_prefix() {
    assert_snapshot!(required("SELECT * FROM sorted ORDER BY id, k").await, @"
    GpuSortExec: expr=[id@2 ASC NULLS LAST, k@1 ASC NULLS LAST], partitions=merged
      DataSourceExec
    ");
    assert_snapshot!(required("SELECT * FROM sorted ORDER BY id, k LIMIT 50000").await, @"
    CpuFallbackExec: reason=a LIMIT over input sorted on a prefix stops early
      SortPreservingMergeExec
        SortExec
          DataSourceExec
    ");
}

#[tokio::test]
async fn merges() {
    assert_snapshot!(auto("SELECT * FROM sorted ORDER BY id").await, @"
    GpuSortExec: expr=[id@2 ASC NULLS LAST], partitions=merged
      DataSourceExec
    ");
    assert_snapshot!(required("SELECT * FROM sorted ORDER BY id LIMIT 50000").await, @"
    CpuFallbackExec: reason=a LIMIT stops this merge early
      SortPreservingMergeExec
        DataSourceExec
    ");
    assert_snapshot!(auto("SELECT k FROM t UNION ALL SELECT g FROM t ORDER BY k").await, @"
    GpuSortExec: expr=[k@0 ASC NULLS LAST], partitions=merged
      UnionExec
        DataSourceExec
        ProjectionExec
          DataSourceExec
    ");
    let over_window =
        "SELECT *, bit_xor(k) OVER (PARTITION BY g ORDER BY id) FROM t ORDER BY g, id";
    assert_snapshot!(auto(over_window).await, @"
    GpuSortExec: expr=[g@0 ASC NULLS LAST, id@2 ASC NULLS LAST], partitions=merged
      CpuFallbackExec: reason=the GPU does not compute bit_xor in a window
        BoundedWindowAggExec
          GpuSortExec: expr=[g@0 ASC NULLS LAST, id@2 ASC NULLS LAST], partitions=preserved
            RepartitionExec
              DataSourceExec
    ");
}

#[tokio::test]
async fn a_merge_that_keeps_the_order_of_a_window() {
    let sql = "SELECT *, bit_xor(k) OVER (PARTITION BY g ORDER BY k) FROM t ORDER BY g";
    let plan = required(sql).await;
    assert!(plan.contains("this merge keeps more orders"), "{plan}");
}

#[tokio::test]
async fn merge_join() {
    let session = session().set("datafusion.optimizer.prefer_hash_join", false);
    assert_snapshot!(outline(session, "SELECT a.id FROM t a JOIN t b ON a.k = b.g").await, @"
    ProjectionExec
      SortMergeJoinExec
        GpuSortExec: expr=[k@0 ASC], partitions=preserved
          RepartitionExec
            DataSourceExec
        GpuSortExec: expr=[g@0 ASC], partitions=preserved
          RepartitionExec
            DataSourceExec
    ");
}

#[tokio::test]
async fn ordered_aggregate() {
    assert_snapshot!(auto("SELECT g, array_agg(id ORDER BY k) FROM t GROUP BY g").await, @"
    GpuSortExec: expr=[g@0 ASC, k@1 ASC NULLS LAST], projection=[..], group_by=[g@0], aggregate=[array_agg(id@2)], partitions=dealt
      DataSourceExec
    ");
}

#[tokio::test]
async fn windows() {
    let top_three = "SELECT * FROM (
        SELECT id, rank() OVER w AS r, lag(id, 2) OVER w FROM t
        WINDOW w AS (PARTITION BY g ORDER BY k)) WHERE r <= 3";
    assert_snapshot!(auto(top_three).await, @"
    ProjectionExec
      FilterExec
        GpuSortExec: expr=[g@0 ASC NULLS LAST, k@1 ASC NULLS LAST], projection=[..], partition_by=[g@0], window=[rank, lag(id@2, 2)], keep=[rank <= 3], partitions=dealt
          DataSourceExec
    ");
    let two_windows = "SELECT id, sum(k) OVER (PARTITION BY g ORDER BY id) AS total,
        rank() OVER (ORDER BY k) AS r FROM t ORDER BY id";
    assert_snapshot!(auto(two_windows).await, @"
    GpuSortExec: expr=[g@0 ASC NULLS LAST, id@2 ASC NULLS LAST], projection=[..], partition_by=[g@0], window=[sum(k@1)], then_sort=[k@1 ASC NULLS LAST], window=[rank], then_sort=[id@2 ASC NULLS LAST], partitions=merged
      DataSourceExec
    ");
    assert_snapshot!(required("SELECT DISTINCT ON (g) id FROM t ORDER BY g, k").await, @"
    GpuSortExec: expr=[g@0 ASC NULLS LAST], projection=[..], partitions=merged
      GpuSortExec: expr=[g@0 ASC, k@1 ASC NULLS LAST], projection=[..], group_by=[g@0], aggregate=[first_value(id@2)], partitions=dealt
        DataSourceExec
    ");
}

#[tokio::test]
async fn unbounded_input() {
    let session = session();
    let endless = "CREATE UNBOUNDED EXTERNAL TABLE endless (id INT, k INT)
        STORED AS CSV WITH ORDER (id) LOCATION 'never-read.csv'";
    session.run(endless).await;
    assert_snapshot!(outline(session, "SELECT * FROM endless ORDER BY id, k").await, @"
    CpuFallbackExec: reason=the input is unbounded
      PartialSortExec
        StreamingTableExec
    ");
}

#[tokio::test]
async fn a_second_pass_changes_nothing() {
    let session = session().set("gpu_sort.mode", "auto");
    let sql = "SELECT *, sum(k) OVER (ORDER BY id) FROM (SELECT * FROM t ORDER BY k LIMIT 5)
        ORDER BY g";
    let plan = session
        .ctx
        .sql(sql)
        .await
        .unwrap()
        .create_physical_plan()
        .await
        .unwrap();
    let again = GpuSortRule
        .optimize(plan, session.ctx.state().config_options())
        .unwrap();
    assert_eq!(
        displayable(again.as_ref()).indent(false).to_string(),
        session.explain(sql).await
    );
}

#[tokio::test]
async fn the_operator_takes_a_limit_after_the_rule() {
    for session in [session(), session().auto_from(5000)] {
        let query = session.ctx.sql("SELECT * FROM t ORDER BY k").await.unwrap();
        let plan = query
            .create_physical_plan()
            .await
            .unwrap()
            .with_fetch(Some(7))
            .unwrap();
        let batches = collect(plan.clone(), session.ctx.task_ctx()).await.unwrap();
        assert_eq!(
            batches.iter().map(|batch| batch.num_rows()).sum::<usize>(),
            7
        );
        let report = SortReport::of(plan.as_ref());
        assert_eq!(report.total("gpu_rows") + report.total("cpu_rows"), 1000);
    }
}
