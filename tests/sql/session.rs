//! Registering the extension, and its settings.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_gpu_sort::{GpuSortExt, GpuSortOptions, Mode};

use crate::harness::{Session, numbers};

fn options(ctx: &SessionContext) -> GpuSortOptions {
    let config = ctx.copied_config();
    config
        .options()
        .extensions
        .get::<GpuSortOptions>()
        .unwrap()
        .clone()
}

#[tokio::test]
async fn each_way_of_registering_takes_set_and_may_be_repeated() {
    let builder = || SessionStateBuilder::new().with_default_features();
    for ctx in [
        SessionContext::new().with_gpu_sort(),
        builder().with_gpu_sort().build().into(),
        builder().with_gpu_sort().with_gpu_sort().build().into(),
    ] {
        let session = Session { ctx }.table(numbers(10));
        session.run("SET gpu_sort.mode = 'require'").await;
        let session = Session {
            ctx: session.ctx.with_gpu_sort(),
        };
        session.agree("SELECT * FROM t ORDER BY k, id").await;

        let state = session.ctx.state();
        let rules: Vec<_> = state
            .physical_optimizers()
            .iter()
            .map(|rule| rule.name())
            .collect();
        assert_eq!(rules.iter().filter(|&&name| name == "GpuSort").count(), 1);
        assert!(rules.ends_with(&["GpuSort", "SanityCheckPlan"]));
        assert!(rules.contains(&"FilterPushdown(Post)"));
    }
}

#[tokio::test]
async fn registering_keeps_the_session() {
    let mut given = GpuSortOptions::default();
    given.mode = Mode::Require;
    let config = SessionConfig::new().with_option_extension(given);
    let ctx = SessionContext::new_with_config(config).enable_url_table();
    let id = ctx.state().session_id().to_string();
    let session = Session {
        ctx: ctx.with_gpu_sort(),
    };
    assert_eq!(session.ctx.state().session_id(), id);

    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("t.csv");
    std::fs::write(&path, "k\n2\n1\n").unwrap();
    session
        .on_gpu(&format!("SELECT * FROM '{}' ORDER BY k", path.display()))
        .await;
}

#[tokio::test]
async fn registering_keeps_a_function_that_overrides_a_built_in_one() {
    // The built-in `power` lives on as `pow`, and a rebuilt session may register it last.
    for _ in 0..20 {
        let ctx = SessionContext::new();
        let ours = Arc::new(|_: &[ColumnarValue]| Ok(ScalarValue::from(7).into()));
        ctx.register_udf(create_udf(
            "power",
            vec![],
            DataType::Int32,
            Volatility::Stable,
            ours,
        ));
        let before = ctx.state();
        let after = ctx.with_gpu_sort().state();
        assert_eq!(
            after.scalar_functions()["power"],
            before.scalar_functions()["power"]
        );
        assert_eq!(
            after.scalar_functions()["pow"],
            before.scalar_functions()["pow"]
        );
    }
}

#[tokio::test]
async fn set_stores_each_setting() {
    let session = Session::new();
    for setting in [
        "mode = OFF",
        "device = 'cuda:1'",
        "min_rows = 7",
        "device_memory_limit = '1.5g'",
    ] {
        session.run(&format!("SET gpu_sort.{setting}")).await;
    }
    let options = options(&session.ctx);
    assert_eq!(
        (options.mode, options.device.to_string()),
        (Mode::Off, "cuda:1".into())
    );
    assert_eq!(
        (options.min_rows, options.device_memory_limit),
        (Some(7), Some(3 << 29))
    );
}

#[tokio::test]
async fn a_bad_setting_is_refused_with_the_values_it_takes() {
    let session = Session::new();
    let before = format!("{:?}", options(&session.ctx));
    for (setting, takes) in [
        ("mode = 'on'", "'auto', 'require' or 'off'"),
        ("device = 'gpu'", "'hip:0' or 'cuda:1'"),
        ("device = ''", "'hip:0' or 'cuda:1'"),
        ("min_rows = -1", "a number of rows"),
        ("device_memory_limit = 'plenty'", "'64M' or '2G'"),
        ("device_memory_limit = 0", "above zero"),
        ("device_memory_limit = 'NaNG'", "above zero"),
        ("speed = 11", "mode, device, min_rows, device_memory_limit"),
    ] {
        let error = session.error(&format!("SET gpu_sort.{setting}")).await;
        assert!(error.contains(takes), "{error}");
    }
    assert_eq!(format!("{:?}", options(&session.ctx)), before);
}

#[tokio::test]
async fn off_leaves_the_plan_as_it_is() {
    let sql = "SELECT * FROM t ORDER BY k";
    let ctx = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(4));
    let stock = Session { ctx }.table(numbers(1000));
    let off = Session::new()
        .set("gpu_sort.mode", "off")
        .table(numbers(1000));
    assert_eq!(off.explain(sql).await, stock.explain(sql).await);
}
