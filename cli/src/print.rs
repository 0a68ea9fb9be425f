//! Prints results for another program to read: every row, and nothing else.
//!
//! `datafusion-cli` holds a whole result in memory, and follows it with counts and times. So it
//! only plans each statement here, which also opens the object stores that the statement names.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::csv::WriterBuilder;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::cast::as_uint64_array;
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::dml::CopyTo;
use datafusion::object_store::ObjectStore;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::{ExecutionPlanProperties, execute_stream};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion_cli::cli_context::CliSessionContext;
use datafusion_cli::command::Command;
use datafusion_cli::exec::exec_from_commands;
use datafusion_cli::object_storage::instrumented::{InstrumentedObjectStoreMode, RequestSummaries};
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use futures::TryStreamExt;
use url::Url;

const STDOUT_NAMES: [&str; 3] = ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"];

/// Whether rows can be printed as they come. A table needs its widths, and JSON is one array.
pub fn streams(format: PrintFormat) -> bool {
    use PrintFormat::{Csv, NdJson, Tsv};
    matches!(format, Csv | Tsv | NdJson)
}

/// Whether the reader of standard output has left, as `head` does.
pub fn is_broken_pipe(error: &DataFusionError) -> bool {
    matches!(error, DataFusionError::IoError(error) if error.kind() == ErrorKind::BrokenPipe)
}

pub struct Printer {
    ctx: SessionContext,
    pub options: PrintOptions,
    statement_start: Mutex<Instant>,
}

impl Printer {
    pub fn new(ctx: SessionContext, options: PrintOptions) -> Self {
        Self {
            ctx,
            options,
            statement_start: Instant::now().into(),
        }
    }

    /// Runs the statements in `sql`, up to the first that fails.
    pub async fn run(&self, sql: String) -> Result<()> {
        exec_from_commands(self, vec![sql], &self.start()).await
    }

    pub async fn run_command(&self, command: Command) -> Result<()> {
        command.execute(self, &mut self.start()).await
    }

    /// Starts the clock, and gives the options under which `datafusion-cli` adds nothing.
    fn start(&self) -> PrintOptions {
        *self.statement_start.lock().unwrap() = Instant::now();
        PrintOptions {
            quiet: true,
            ..self.options.clone()
        }
    }

    /// Returns the number of rows.
    async fn print(&self, plan: LogicalPlan) -> Result<usize> {
        let format = match self.options.format {
            PrintFormat::Automatic => PrintFormat::Table,
            format => format,
        };
        let is_listing = matches!(
            plan,
            LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::DescribeTable(_)
        ) || reads_settings(&plan);
        // `datafusion-cli` panics when it cuts a table of no columns.
        let is_cut =
            format == PrintFormat::Table && !is_listing && !plan.schema().fields().is_empty();
        let max_rows = match is_cut {
            true => self.options.maxrows,
            false => MaxRows::Unlimited,
        };
        let frame = self.ctx.execute_logical_plan(plan).await?;
        let (plan, context) = (frame.create_physical_plan().await?, self.ctx.task_ctx());
        let is_endless = plan.boundedness().is_unbounded();
        if is_endless && plan.pipeline_behavior() == EmissionType::Final {
            return plan_err!("the query needs the end of an unbounded source");
        }
        let style = &context.session_config().options().format;
        let write = |batches: &[RecordBatch], has_header| -> Result<()> {
            let mut text = vec![];
            // The rows of an unbounded source cannot wait for a table, and `Automatic` is CSV.
            let format = if is_endless {
                self.options.format
            } else {
                format
            };
            format.print_batches(
                &mut text,
                plan.schema(),
                batches,
                max_rows,
                has_header,
                style,
            )?;
            Ok(io::stdout().write_all(&text)?)
        };

        let mut batches = execute_stream(plan.clone(), context.clone())?;
        let memory = MemoryConsumer::new("the rows to print").register(context.memory_pool());
        let (mut held, mut rows) = (vec![], 0);
        let prints_early = is_endless || streams(format);
        while let Some(batch) = batches.try_next().await? {
            if prints_early {
                write(std::slice::from_ref(&batch), rows == 0)?;
            } else if !matches!(max_rows, MaxRows::Limited(max) if rows > max) {
                memory.try_grow(get_record_batch_memory_size(&batch))?;
                held.push(batch.clone());
            }
            rows += batch.num_rows();
        }
        if !prints_early {
            write(&held, true)?;
        }
        if rows == 0 && !plan.schema().fields().is_empty() {
            print_no_rows(format, plan.schema())?;
        }
        Ok(rows)
    }

    /// Goes through a file, since the writers rename what they wrote. Returns the number of rows.
    async fn copy_to_stdout(&self, mut copy: CopyTo) -> Result<usize> {
        if !copy.partition_by.is_empty() {
            return plan_err!("standard output cannot hold partitions");
        }
        let folder = tempfile::tempdir()?;
        let file = folder
            .path()
            .join(format!("out.{}", copy.file_type.get_ext()));
        copy.output_url = file.to_string_lossy().into_owned();
        let frame = self.ctx.execute_logical_plan(LogicalPlan::Copy(copy));
        let counts = frame.await?.collect().await?;
        io::copy(&mut File::open(file)?, &mut io::stdout())?;
        let counts = counts.iter().map(|batch| as_uint64_array(batch.column(0)));
        counts.map(|count| Ok(count?.value(0) as usize)).sum()
    }

    /// What the prompt prints below a result, on standard error.
    fn summarize(&self, rows: usize) {
        let mut start = self.statement_start.lock().unwrap();
        let seconds = std::mem::replace(&mut *start, Instant::now())
            .elapsed()
            .as_secs_f64();
        if self.options.quiet {
            return;
        }
        eprintln!("{rows} row(s) fetched.\nElapsed {seconds:.3} seconds.\n");
        let stores = &self.options.instrumented_registry;
        for store in stores.stores() {
            let requests = store.take_requests();
            if requests.is_empty() {
                continue;
            }
            eprintln!("{store}");
            if stores.instrument_mode() == InstrumentedObjectStoreMode::Trace {
                requests.iter().for_each(|request| eprintln!("{request}"));
            }
            eprintln!("{}", RequestSummaries::new(&requests));
        }
    }
}

/// `datafusion-cli` prints nothing for these, which the next program could not read.
fn print_no_rows(format: PrintFormat, schema: SchemaRef) -> Result<()> {
    let mut text = vec![];
    let mut header = |delimiter| {
        let mut writer = WriterBuilder::new()
            .with_delimiter(delimiter)
            .build(&mut text);
        // Only the names, since CSV has no form for some types.
        let names = schema
            .fields()
            .iter()
            .map(|field| Field::new(field.name(), DataType::Null, true));
        writer.write(&RecordBatch::new_empty(
            Schema::new(Vec::from_iter(names)).into(),
        ))
    };
    match format {
        PrintFormat::Csv => header(b',')?,
        PrintFormat::Tsv => header(b'\t')?,
        PrintFormat::Json => text.extend(b"[]\n"),
        _ => {}
    }
    Ok(io::stdout().write_all(&text)?)
}

/// Whether this is a `SHOW` of settings, which the prompt also prints whole.
fn reads_settings(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::TableScan(scan) => scan.table_name.table() == "df_settings",
        _ => plan.inputs().into_iter().any(reads_settings),
    }
}

#[async_trait]
impl CliSessionContext for Printer {
    fn task_ctx(&self) -> Arc<TaskContext> {
        self.ctx.task_ctx()
    }

    fn session_state(&self) -> SessionState {
        self.ctx.state()
    }

    fn register_object_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.ctx.register_object_store(url, store)
    }

    fn register_table_options_extension_from_scheme(&self, scheme: &str) {
        self.ctx
            .register_table_options_extension_from_scheme(scheme);
    }

    /// Prints the result, and leaves `datafusion-cli` one with nothing to print.
    async fn execute_logical_plan(&self, plan: LogicalPlan) -> Result<DataFrame> {
        let rows = match plan {
            LogicalPlan::Copy(copy) if STDOUT_NAMES.contains(&copy.output_url.as_str()) => {
                self.copy_to_stdout(copy).await?
            }
            plan => self.print(plan).await?,
        };
        io::stdout().flush()?;
        self.summarize(rows);
        Ok(DataFrame::new(self.ctx.state(), LogicalPlan::default()))
    }
}
