//! Runs queries on a real scheduler and two executor processes. It needs a GPU or the emulator.

mod harness;

use std::process::Command;

use harness::{Cluster, EXECUTOR, ROWS, answer, kill_first_to_say, signal};

const ORDER_BY: &str = "SELECT * FROM t ORDER BY k DESC NULLS LAST, s";
const WINDOW: &str = "SELECT id, rank() OVER (PARTITION BY g ORDER BY k) AS r FROM t ORDER BY id";
const LIMIT: &str = "SELECT * FROM t ORDER BY s LIMIT 12000 OFFSET 3";
const SMALL_LIMIT: &str = "SELECT * FROM t ORDER BY s DESC LIMIT 10";
const JOIN: &str = "SELECT a.id, b.s FROM t a JOIN t b ON a.k = b.id ORDER BY a.id";

const SORT: &str = "SortExec";
const MERGE: &str = "SortPreservingMergeExec";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts a cluster"]
async fn sorts_and_the_final_merge_run_on_the_gpu() {
    // The threshold alone is lowered, since Ballista decides how many rows a task gets.
    let cluster = Cluster::start(2, &["--set", "gpu_sort.min_rows=1"]).await;
    for adaptive in [true, false] {
        cluster.plan_adaptively(adaptive).await;
        for query in [ORDER_BY, WINDOW, LIMIT, SMALL_LIMIT, JOIN] {
            cluster.assert_matches_stock(query).await;
        }
        assert_eq!(
            cluster.gpu_rows(ORDER_BY, [SORT, MERGE]).await,
            [ROWS, ROWS]
        );
        assert_eq!(
            cluster.gpu_rows(WINDOW, [SORT, MERGE]).await,
            [2 * ROWS, ROWS]
        );
        assert_eq!(cluster.gpu_rows(LIMIT, [SORT]).await, [ROWS]);
        assert_eq!(cluster.gpu_rows(SMALL_LIMIT, [SORT]).await, [0]);
    }

    let executors = cluster.executors.clone();
    drop(cluster);
    assert!(!executors.iter().any(|executor| signal("0", executor)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts a cluster"]
async fn a_parallel_window_still_routes_its_rows() {
    let cluster = Cluster::start(2, &["--set", "gpu_sort.mode=require"]).await;
    let set = "SET ballista.planner.parallel_window.enabled = true";
    cluster.client.sql(set).await.unwrap();
    let query = "SELECT id, sum(id) OVER (ORDER BY g \
                 RANGE BETWEEN 3 PRECEDING AND CURRENT ROW) FROM t ORDER BY s";
    cluster.assert_matches_stock(query).await;
    assert!(cluster.analyze(query).await.contains("RuntimeStatsExec"));
    // The window's own sort is left alone, and that of the ORDER BY is not.
    assert_eq!(cluster.gpu_rows(query, [SORT]).await, [ROWS]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts a cluster"]
async fn executors_with_and_without_a_gpu_mix() {
    let cluster = Cluster::start(1, &["--set", "gpu_sort.mode=require"]).await;
    let _without_gpu = cluster.join("gpu_sort.device=hip:99");
    for query in [ORDER_BY, WINDOW, LIMIT] {
        cluster.assert_matches_stock(query).await;
    }
    let [on_gpu] = cluster.gpu_rows(ORDER_BY, [SORT]).await;
    assert!(0 < on_gpu && on_gpu < ROWS, "{on_gpu}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts a cluster"]
async fn a_killed_executor_never_shortens_the_answer() {
    // As it starts to sort, as it starts the final merge, and as it ends that. The adaptive
    // planner never ends a query that has lost the output of a whole stage.
    let moments = [
        ("partitions=preserved", true),
        ("partitions=merged", false),
        ("partitions=merged, device=", false),
    ];
    for (moment, adaptive) in moments {
        let cluster = Cluster::start(0, &[]).await;
        cluster.plan_adaptively(adaptive).await;
        let mut executors = [(); 2].map(|()| cluster.join("gpu_sort.mode=require"));
        let expected = cluster.expected(ORDER_BY).await;
        let client = cluster.client.clone();
        let query = tokio::spawn(async move { answer(&client, ORDER_BY).await });
        tokio::task::block_in_place(|| kill_first_to_say(&mut executors, moment));
        match query.await.unwrap() {
            Ok(found) => assert!(found.columns() == expected.columns(), "{moment}"),
            Err(error) => println!("killed at {moment}: {error}"),
        }
        // The other executor carries on.
        cluster.assert_matches_stock(SMALL_LIMIT).await;
    }
}

#[test]
fn an_executor_refuses_settings_that_it_cannot_honour() {
    let cases: [(&[&str], &str); 3] = [
        (&["mode=require"], "--set takes gpu_sort.NAME=VALUE"),
        (&["gpu_sort.mode=fast"], "gpu_sort.mode takes"),
        (
            &["gpu_sort.mode=require", "gpu_sort.device=hip:99"],
            "gpu_sort.mode is 'require', but",
        ),
    ];
    for (settings, complaint) in cases {
        let mut executor = Command::new(EXECUTOR);
        executor.args(["--bind-host=127.0.0.1", "--scheduler-host=127.0.0.1"]);
        executor.arg(format!("--scheduler-port={}", harness::free_port()));
        executor.args(settings.iter().flat_map(|setting| ["--set", setting]));
        let output = executor.output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && said.contains(complaint),
            "{said}"
        );
    }
}
