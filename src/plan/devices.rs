//! The `gpu_devices()` table function.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, plan_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::streaming::PartitionStream;

use crate::device::{DeviceInfo, devices};

static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let fields = columns(&[])
        .map(|(name, column)| Field::new(name, column.data_type().clone(), true))
        .into_iter()
        .chain([Field::new("problem", DataType::Utf8, true)]);
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
});

/// One row for each GPU, or a single row whose `problem` says why there is none.
#[derive(Debug)]
pub(super) struct GpuDevices;

impl GpuDevices {
    pub const NAME: &str = "gpu_devices";
}

impl TableFunctionImpl for GpuDevices {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        if !args.exprs().is_empty() {
            return plan_err!("{}() takes no arguments", Self::NAME);
        }
        let table = StreamingTable::try_new(SCHEMA.clone(), vec![Arc::new(Self)])?;
        Ok(Arc::new(table))
    }
}

impl PartitionStream for GpuDevices {
    fn schema(&self) -> &SchemaRef {
        &SCHEMA
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStream::builder(SCHEMA.clone(), 1);
        let sender = stream.tx();
        stream.spawn_blocking(move || {
            // The send fails only if the query was cancelled.
            sender.blocking_send(list()).ok();
            Ok(())
        });
        stream.build()
    }
}

fn list() -> Result<RecordBatch> {
    let (columns, problems) = match devices() {
        Ok(gpus) => (
            columns(&gpus).map(|(_, column)| column),
            gpus.into_iter().map(|gpu| gpu.unusable).collect(),
        ),
        Err(error) => (
            columns(&[]).map(|(_, column)| new_null_array(column.data_type(), 1)),
            vec![Some(error)],
        ),
    };
    let problems = problems.iter().map(|e| e.as_ref().map(ToString::to_string));
    let mut columns = columns.to_vec();
    columns.push(Arc::new(problems.collect::<StringArray>()));
    Ok(RecordBatch::try_new(SCHEMA.clone(), columns)?)
}

fn columns(gpus: &[DeviceInfo]) -> [(&'static str, ArrayRef); 7] {
    let text = |of: fn(&DeviceInfo) -> String| -> ArrayRef {
        Arc::new(StringArray::from_iter_values(gpus.iter().map(of)))
    };
    let number = |of: fn(&DeviceInfo) -> u64| -> ArrayRef {
        Arc::new(UInt64Array::from_iter_values(gpus.iter().map(of)))
    };
    let kind = |gpu: &DeviceInfo| match gpu.integrated {
        true => "integrated".into(),
        false => "discrete".into(),
    };
    [
        ("device", text(|gpu| gpu.id.to_string())),
        ("name", text(|gpu| gpu.name.clone())),
        ("kind", text(kind)),
        ("architecture", text(|gpu| gpu.target.arch.clone())),
        ("wave", number(|gpu| gpu.target.wave.into())),
        ("multiprocessors", number(|gpu| gpu.multiprocessors.into())),
        ("memory_bytes", number(|gpu| gpu.memory as u64)),
    ]
}
