//! SQL over Python's data and over files.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::datasource::MemTable;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{LogicalPlan, SetVariable, Statement};
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_gpu_sort::progress::SharedProgress;
use datafusion_gpu_sort::readers::{with_categories_noted, with_file_readers, with_notes_applied};
use datafusion_gpu_sort::{GpuSortExt, SortReport, table};
use pyo3::prelude::*;

use crate::result::in_large_batches;
use crate::runtime::{wait, wait_showing};
use crate::table::{Input, Table};
use crate::unshare::UnshareRule;

static DEFAULT_BATCH_SIZE: LazyLock<usize> = LazyLock::new(|| SessionConfig::new().batch_size());

#[pyclass(frozen, module = "datafusion_gpu_sort._native")]
pub struct Session(SessionContext);

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, settings: Vec<(String, String)>) -> PyResult<Self> {
        wait(py, async move {
            let config = SessionConfig::new().with_information_schema(true);
            // A listing is kept for ever, and would hide the files that are written after it.
            let runtime = RuntimeEnvBuilder::new().with_object_list_cache_limit(0);
            let state = SessionStateBuilder::new_with_default_features()
                .with_config(config)
                .with_runtime_env(runtime.build_arc()?)
                .with_gpu_sort()
                .with_physical_optimizer_rule(Arc::new(UnshareRule));
            let ctx = with_file_readers(SessionContext::new_with_state(state.build()))?;
            for (variable, value) in settings {
                let set = Statement::SetVariable(SetVariable { variable, value });
                ctx.execute_logical_plan(LogicalPlan::Statement(set))
                    .await?;
            }
            Ok(Self(ctx))
        })
    }

    fn register(&self, name: String, data: &Bound<'_, PyAny>) -> PyResult<()> {
        let (ctx, table) = (self.0.clone(), Input::open(data)?.read(data.py())?);
        wait(data.py(), async move {
            let table = with_categories_noted(&table)?;
            let partitions = partitions_of(&table, &ctx.copied_config());
            let provider = MemTable::try_new(table.schema().clone(), partitions)?;
            ctx.deregister_table(&name)?;
            ctx.register_table(&name, Arc::new(provider)).map(drop)
        })
    }

    fn sql(&self, py: Python<'_>, query: String) -> PyResult<Table> {
        let ctx = self.0.clone();
        let sort = SharedProgress::default();
        let watched = sort.clone();
        wait_showing(py, || watched.now(), async move {
            let frame = ctx.sql(&query).await?;
            let context = Arc::new(frame.task_ctx());
            let mut plan = frame.create_physical_plan().await?;
            if context.session_config().batch_size() == *DEFAULT_BATCH_SIZE {
                plan = in_large_batches(plan)?;
            }
            sort.follow(&plan);
            let batches = collect(plan.clone(), context).await?;
            let rows = table::Table::try_new(plan.schema(), batches)?;
            let report = SortReport::of(plan.as_ref());
            Ok(Table {
                rows: with_notes_applied(&rows, frame.logical_plan())?,
                gpu_rows: report.total("gpu_rows"),
                fallback_reasons: report.fallback_reasons,
            })
        })
    }
}

/// Slices, so that one large batch is still read on every thread. They are few, since planning copies
/// their list several times, and the scan cuts them to the batch size.
fn partitions_of(table: &table::Table, config: &SessionConfig) -> Vec<Vec<RecordBatch>> {
    const SLICES_PER_PARTITION: usize = 16;
    let rows = table.num_rows().div_ceil(
        config
            .target_partitions()
            .saturating_mul(SLICES_PER_PARTITION),
    );
    let slices = Vec::from_iter(table.slices(rows.max(1).next_multiple_of(config.batch_size())));
    let count = config.target_partitions().min(slices.len()).max(1);
    let start = |partition: usize| partition * slices.len() / count;
    Vec::from_iter(
        (0..count).map(|partition| slices[start(partition)..start(partition + 1)].to_vec()),
    )
}
