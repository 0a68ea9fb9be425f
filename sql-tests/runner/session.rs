//! Runs the records of one file, and sees where their sorts ran.

use std::future::{Ready, ready};
use std::path::Path;
use std::sync::{Arc, Mutex};

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionStateBuilder};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use datafusion_gpu_sort::{GpuSortExt, Mode, SortReport};
use datafusion_sqllogictest::{
    DFColumnType, DFSqlLogicTestError, DataFusion, TestContext, df_value_validator,
    value_normalizer,
};
use indicatif::ProgressBar;
use sqllogictest::{Normalizer, Runner, TestError, strict_column_validator};

pub type Plan = Arc<dyn ExecutionPlan>;
pub type Record = sqllogictest::Record<DFColumnType>;
type Connect = Box<dyn FnMut() -> Ready<Result<DataFusion, DFSqlLogicTestError>>>;

pub struct Session {
    fixtures: TestContext,
    runner: Runner<DataFusion, Connect>,
    spy: Arc<Spy>,
}

/// What became of a record.
pub struct Ran {
    pub result: Result<(), TestError>,
    pub plan: Option<Plan>,
    pub report: SortReport,
}

impl Session {
    /// A session with the fixtures that DataFusion gives this file, if it can run here.
    pub async fn new(file: &Path, mode: Mode) -> Option<Self> {
        let fixtures = TestContext::try_new_for_test_file(file).await?;
        let ctx = fixtures.session_ctx().clone().with_gpu_sort();
        ctx.sql(&format!("SET gpu_sort.mode = '{mode}'"))
            .await
            .unwrap();
        let spy = Arc::new(Spy::default());
        spy.install(&ctx);

        let file = file.to_path_buf();
        let connect = move || {
            ready(Ok(DataFusion::new(
                ctx.clone(),
                file.clone(),
                ProgressBar::hidden(),
            )))
        };
        let mut runner = Runner::new(Box::new(connect) as Connect);
        runner.add_label("Datafusion");
        runner.with_column_validator(strict_column_validator);
        runner.with_normalizer(value_normalizer);
        runner.with_validator(validate);
        Some(Self {
            fixtures,
            runner,
            spy,
        })
    }

    pub fn ctx(&self) -> &SessionContext {
        self.fixtures.session_ctx()
    }

    pub async fn run(&mut self, record: Record) -> Ran {
        self.spy.take();
        let result = self.runner.run_async(record).await.map(drop);
        let plan = self.spy.take();
        let report = plan.as_deref().map(SortReport::of).unwrap_or_default();
        Ran {
            result,
            plan,
            report,
        }
    }
}

/// DataFusion's comparison, with our settings left out of its list of all settings.
fn validate(normalizer: Normalizer, actual: &[Vec<String>], expected: &[String]) -> bool {
    let ours = |row: &&Vec<String>| {
        row.first()
            .is_some_and(|name| name.starts_with("gpu_sort."))
    };
    let theirs: Vec<_> = actual.iter().filter(|row| !ours(row)).cloned().collect();
    df_value_validator(normalizer, actual, expected)
        || df_value_validator(normalizer, &theirs, expected)
}

/// A last rule that only remembers the plan.
#[derive(Debug, Default)]
struct Spy(Mutex<Option<Plan>>);

impl Spy {
    fn install(self: &Arc<Self>, ctx: &SessionContext) {
        let before = ctx.state();
        let spied =
            SessionStateBuilder::from(ctx.state()).with_physical_optimizer_rule(self.clone());
        let mut spied = spied.build();
        // The builder may have put a built-in function back in the place of Spark's.
        while let Some((_, function)) = (before.scalar_functions().iter())
            .find(|&(name, function)| spied.scalar_functions()[name] != *function)
        {
            spied.register_udf(function.clone()).unwrap();
        }
        *ctx.state_ref().write() = spied;
    }

    fn take(&self) -> Option<Plan> {
        self.0.lock().unwrap().take()
    }
}

impl PhysicalOptimizerRule for Spy {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        *self.0.lock().unwrap() = Some(plan.clone());
        Ok(plan)
    }

    fn name(&self) -> &str {
        "Spy"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
