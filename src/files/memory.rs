//! How a memory limit is shared among the readers, the sort and the writer.
//!
//! The readers have up to half, since each holds a whole row group as it is stored. The writer has
//! a quarter, and starts when they are done. The sort has what the larger of the two leaves.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::utils::get_available_parallelism;
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::file_format::parquet::transform_schema_to_view;
use datafusion::parquet::basic::Type;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::parquet::budget::MIB;
use crate::parquet::footer::Footer;

/// Most writers end a page, and a dictionary, at 1 MiB each.
const PAGE_BYTES: usize = 2 * MIB;
/// A smaller share would make many short runs.
const MIN_SORT_BYTES: usize = 32 * MIB;
/// Buffers of a fixed size, and what the allocator keeps for each thread.
const OUTSIDE_LIMIT: usize = 1024 * MIB;
const MAX_DICTIONARY_BYTES: i64 = 64 << 10;
const BATCHES_PER_SORT: usize = 64;
const MAX_BATCH_ROWS: usize = 8192;

/// Half of the memory that is available on the machine, or that the process's cgroup allows. A
/// small machine gets less, to leave room for what is outside the limit.
pub fn default_limit() -> Result<usize> {
    let system = System::new().map_err(|error| DataFusionError::External(error.into()))?;
    let (mut system, process) = (system, sysinfo::Pid::from_u32(std::process::id()));
    system.refresh_memory();
    let only_this = ProcessesToUpdate::Some(&[process]);
    system.refresh_processes_specifics(
        only_this,
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let cgroup = system
        .process(process)
        .and_then(|process| process.cgroup_limits());
    let allowed = cgroup.map_or(u64::MAX, |cgroup| cgroup.total_memory);
    let allowed = allowed.min(system.available_memory()) as usize;
    Ok(allowed
        .saturating_sub(OUTSIDE_LIMIT)
        .clamp(allowed / 8, allowed / 2))
}

pub struct MemoryPlan {
    pub limit: usize,
    /// About the size of all rows in memory.
    pub data_bytes: usize,
    pub row_bytes: usize,
    /// How many threads read, and how many sort if the CPU does.
    pub partitions: usize,
    pub sort_bytes: usize,
    pub batch_rows: usize,
    /// The most runs that DataFusion merges at once.
    pub fan_in: usize,
    /// Whether to read views and dictionaries. They are quicker than copies, but each batch then holds,
    /// is charged for and spills whole pages.
    shares_text: bool,
    /// The columns whose dictionaries are larger than a batch's values would be.
    large_dictionaries: HashSet<String>,
}

impl MemoryPlan {
    pub fn new(limit: usize, footers: &[Footer]) -> Self {
        let (mut data_bytes, mut row_bytes, mut reader_bytes, mut shared_bytes) = (0usize, 1, 1, 0);
        for group in footers.iter().flat_map(|footer| footer.row_groups()) {
            let bytes = total(group, decoded_bytes);
            data_bytes = data_bytes.saturating_add(bytes);
            row_bytes = row_bytes.max(bytes / group.num_rows().max(1) as usize);
            reader_bytes = reader_bytes.max(total(group, bytes_to_read));
            shared_bytes = shared_bytes.max(total(group, text_that_a_batch_holds));
        }
        let chunks = footers
            .iter()
            .flat_map(|footer| footer.row_groups())
            .flat_map(|group| group.columns());
        let large = chunks.filter(|chunk| dictionary_bytes(chunk) > MAX_DICTIONARY_BYTES);
        let large_dictionaries = large
            .map(|chunk| chunk.column_path().parts()[0].clone())
            .collect();
        let affordable = limit / 2 / reader_bytes.max(MIN_SORT_BYTES);
        let partitions = affordable.clamp(1, get_available_parallelism());
        let sort_bytes = limit - (partitions * reader_bytes).clamp(limit / 4, limit / 2);
        let share = sort_bytes / partitions;
        let batch_rows = (share / BATCHES_PER_SORT / row_bytes).clamp(1, MAX_BATCH_ROWS);
        let batches = data_bytes / (batch_rows * row_bytes) + partitions;
        Self {
            limit,
            data_bytes,
            row_bytes,
            partitions,
            sort_bytes,
            batch_rows,
            // A run that is being merged is charged for four batches.
            fan_in: (share / 2 / (4 * batch_rows * row_bytes)).clamp(8, 64),
            large_dictionaries,
            shares_text: batches
                .saturating_mul(shared_bytes)
                .saturating_add(data_bytes.saturating_mul(2))
                <= sort_bytes,
        }
    }

    /// The types in which the scan returns these columns.
    pub fn as_read(&self, schema: &Schema) -> Schema {
        let decoded = |column: &FieldRef| match column.data_type() {
            DataType::Dictionary(_, values)
                if !self.shares_text || self.large_dictionaries.contains(column.name()) =>
            {
                Field::clone(column).with_data_type(DataType::clone(values))
            }
            DataType::Utf8View => Field::clone(column).with_data_type(DataType::LargeUtf8),
            DataType::BinaryView => Field::clone(column).with_data_type(DataType::LargeBinary),
            _ => Field::clone(column),
        };
        let schema = Schema::new(Vec::from_iter(schema.fields().iter().map(decoded)));
        match self.shares_text {
            true => transform_schema_to_view(&schema),
            false => schema,
        }
    }

    /// How many runs DataFusion's sorts would spill. They reserve twice the size of their rows.
    pub fn spilled_runs(&self) -> usize {
        self.data_bytes / (self.sort_bytes / self.partitions / 2).max(1)
    }
}

fn total(group: &RowGroupMetaData, bytes: fn(&ColumnChunkMetaData) -> i64) -> usize {
    let each = group.columns().iter().map(|chunk| bytes(chunk).max(0));
    each.fold(0, i64::saturating_add) as usize
}

fn bytes_to_read(chunk: &ColumnChunkMetaData) -> i64 {
    (chunk.compressed_size()).saturating_add(chunk.uncompressed_size().min(PAGE_BYTES as i64))
}

/// A page and the dictionary.
fn text_that_a_batch_holds(chunk: &ColumnChunkMetaData) -> i64 {
    match chunk.column_type() {
        Type::BYTE_ARRAY => (chunk.uncompressed_size())
            .min(dictionary_bytes(chunk).saturating_add(PAGE_BYTES as i64)),
        _ => 0,
    }
}

/// A footer has only its compressed size.
fn dictionary_bytes(chunk: &ColumnChunkMetaData) -> i64 {
    let compressed = chunk
        .dictionary_page_offset()
        .map_or(0, |start| chunk.data_page_offset().saturating_sub(start));
    (compressed as f64 / chunk.compressed_size().max(1) as f64 * chunk.uncompressed_size() as f64)
        as i64
}

fn decoded_bytes(chunk: &ColumnChunkMetaData) -> i64 {
    let values = chunk.num_values();
    let width = match chunk.column_type() {
        Type::BOOLEAN => 1,
        Type::INT32 | Type::FLOAT => 4,
        Type::INT64 | Type::INT96 | Type::DOUBLE => 8,
        Type::FIXED_LEN_BYTE_ARRAY => chunk.column_descr().type_length().max(16).into(),
        Type::BYTE_ARRAY => {
            // Older writers leave out the size of the text, which a dictionary then hides.
            let bound = chunk
                .statistics()
                .and_then(|it| it.max_bytes_opt())
                .unwrap_or_default();
            let guess = chunk
                .uncompressed_size()
                .max(values.saturating_mul(bound.len() as i64));
            let text = chunk.unencoded_byte_array_data_bytes().unwrap_or(guess);
            return text.saturating_add(values.saturating_mul(16));
        }
    };
    values.saturating_mul(width)
}
