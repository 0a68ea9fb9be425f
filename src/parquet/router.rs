//! Gathers each directory's rows into row groups, and its row groups into files.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::mem;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::Result;
use datafusion::object_store::path::Path;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use tokio::task::spawn_blocking;

use super::budget::{Budget, GATHERING_ALLOWANCE, MAX_OPEN_FILES, MIB, Permit};
use super::encoder::Encoder;
use super::file::File;
use super::file_size::FileSize;
use super::file_tasks::FileTasks;
use super::format::WriteFormat;
use super::joined;
use super::keys::Keys;
use super::pages::Pages;
use super::partitions::DirectoryBatch;
use super::row_group::{RowGroupBuffer, column_bytes};

/// A row group that does not fit in memory spills until it is this large, and 1 MiB a column.
const MIN_ROW_GROUP_BYTES: usize = 32 * MIB;
/// That size doubles after this many row groups, since a file holds only 32,767.
const ROW_GROUPS_PER_DOUBLING: usize = 4096;

pub struct Router<'a> {
    format: &'a WriteFormat,
    keys: Keys,
    max_row_group_rows: usize,
    /// If set, it ends the files in place of the destination's number of rows.
    file_size: Option<FileSize>,
    budget: &'a Budget,
    encoder: Encoder,
    files: &'a mut FileTasks,
    partitions: Vec<Partition>,
    by_directory: HashMap<Path, usize>,
    /// The partitions that have gathered rows in memory, by when they began to.
    waiting: BTreeMap<usize, usize>,
    clock: usize,
    /// The partitions that have a file, the longest unused first.
    open: VecDeque<usize>,
}

#[derive(Default)]
struct Partition {
    directory: Path,
    gathered: RowGroupBuffer,
    waiting_since: usize,
    file: Option<File>,
    /// Those of that file, or of the next.
    pages: Pages,
    /// The rows in the file, and those buffered for it.
    file_rows: usize,
    /// The key of the last of those rows, once the file is full.
    last_key: Option<Vec<ArrayRef>>,
    /// The key that the open file's last row group ends with. Empty if that had spilled.
    written_key: Vec<ArrayRef>,
}

impl<'a> Router<'a> {
    pub fn new(
        format: &'a WriteFormat,
        keys: Keys,
        file_size: Option<FileSize>,
        budget: &'a Budget,
        encoder: Encoder,
        files: &'a mut FileTasks,
    ) -> Self {
        let max_row_group_rows = format.properties.max_row_group_row_count();
        Self {
            format,
            keys,
            file_size,
            max_row_group_rows: max_row_group_rows.unwrap_or(usize::MAX),
            budget,
            encoder,
            files,
            partitions: vec![],
            by_directory: HashMap::new(),
            waiting: BTreeMap::new(),
            clock: 0,
            open: VecDeque::new(),
        }
    }

    /// Returns once every file is whole. With `is_grouped`, each directory's rows are consecutive.
    pub async fn run(
        mut self,
        mut split: BoxStream<'_, Result<DirectoryBatch>>,
        is_grouped: bool,
    ) -> Result<()> {
        let mut previous = None;
        while let Some((directory, mut batch)) = split.try_next().await? {
            let index = self.partition(directory);
            if let Some(finished) = previous
                .replace(index)
                .filter(|&it| is_grouped && it != index)
            {
                self.end_file(finished).await?;
            }
            while batch.num_rows() > 0 {
                let added = self.add_some(index, &batch).await?;
                batch = batch.slice(added, batch.num_rows() - added);
            }
        }
        drop(split);
        // Partitions with an open file come first, so that no file is evicted to make room for
        // another.
        let open = Vec::from(self.open.clone());
        for index in open.into_iter().chain(0..self.partitions.len()) {
            self.end_file(index).await?;
        }
        let has_rows = self.clock > 0;
        if !has_rows && let Some(directory) = self.files.destination.directory_if_empty.clone() {
            self.files
                .create(&directory, Pages::default())
                .await?
                .close();
        }
        self.files.join().await
    }

    fn partition(&mut self, directory: Path) -> usize {
        let index = self.by_directory.entry(directory);
        *index.or_insert_with_key(|directory| {
            self.partitions.push(Partition {
                directory: directory.clone(),
                ..Partition::default()
            });
            self.partitions.len() - 1
        })
    }

    /// Adds as many leading rows as the file, the row group and the memory allow. Says how many.
    async fn add_some(&mut self, index: usize, batch: &RecordBatch) -> Result<usize> {
        let room = self.max_row_group_rows - self.partitions[index].gathered.count;
        let step_bytes = self
            .file_size
            .as_ref()
            .map_or(usize::MAX, FileSize::step_bytes);
        let (mut batch, mut column_bytes) = head(batch, room, step_bytes.min(GATHERING_ALLOWANCE));
        let room_in_file = self.room_in_file(index, &batch, &column_bytes).await?;
        if room_in_file == 0 {
            self.end_file(index).await?;
            return Ok(0);
        }
        let fills_file = room_in_file <= batch.num_rows();
        if room_in_file < batch.num_rows() {
            (batch, column_bytes) = head(&batch, room_in_file, usize::MAX);
        }
        let rows = batch.num_rows();
        let permit = self.make_room(column_bytes.iter().sum()).await?;

        if fills_file {
            self.partitions[index].last_key = Some(self.keys.last_of(&batch)?);
        }
        let partition = &mut self.partitions[index];
        if partition.gathered.batches.is_empty() {
            self.clock += 1;
            partition.waiting_since = self.clock;
            self.waiting.insert(self.clock, index);
        }
        partition.gathered.push(batch, &column_bytes);
        partition.gathered.permits.push(permit);
        partition.file_rows += rows;
        if let Some(size) = &mut self.file_size {
            size.add(rows, self.format.stored_bytes(&column_bytes));
        }
        if partition.gathered.count == self.max_row_group_rows {
            self.end_row_group(index).await?;
        } else if self.waiting.len() == 1 {
            (self.encoder).give_head_start(
                &mut partition.gathered,
                &partition.pages,
                &self.budget.gathering,
            );
        }
        Ok(rows)
    }

    /// How many more rows the file takes, of which `batch` has the first.
    async fn room_in_file(
        &mut self,
        index: usize,
        batch: &RecordBatch,
        column_bytes: &[usize],
    ) -> Result<usize> {
        let partition = &self.partitions[index];
        if let Some(last_key) = &partition.last_key {
            // Equal keys stay together, so that the ranges of two files share none.
            return self.keys.leading_ties(batch, last_key);
        }
        let bytes = self.format.stored_bytes(column_bytes);
        let room = match &mut self.file_size {
            Some(size) => {
                // A smaller file would be mostly categories, whatever its rows.
                let min_rows = self
                    .format
                    .max_categories()
                    .saturating_sub(partition.file_rows);
                size.room(batch, bytes, &partition.gathered, &mut self.encoder)
                    .await?
                    .max(min_rows)
            }
            None => self
                .files
                .destination
                .max_file_rows
                .saturating_sub(partition.file_rows),
        };
        Ok(room.max(1))
    }

    /// Spills or encodes the rows that have waited longest, until `bytes` more fit.
    async fn make_room(&mut self, bytes: usize) -> Result<Permit> {
        loop {
            if let Some(permit) = self.budget.gathering.try_admit(bytes) {
                return Ok(permit);
            }
            let (_, &index) = (self.waiting.first_key_value()).expect("some rows hold the room");
            // A head start must not make a row group end sooner. Only the oldest can have one.
            if self.partitions[index].gathered.drop_head_starts() {
                continue;
            }
            // With more partitions waiting than files can be open, each spill would be tiny.
            let spills = self.waiting.len() <= MAX_OPEN_FILES && self.is_too_small(index);
            match self.budget.disk.clone().filter(|_| spills) {
                Some(disk) => {
                    let mut rows = self.take_gathered(index);
                    let spill = spawn_blocking(move || rows.spill(&disk).map(|()| rows));
                    self.partitions[index].gathered = joined(spill.await)?;
                }
                None => self.end_row_group(index).await?,
            }
        }
    }

    /// Whether the partition's row group is small enough that it should spill and keep growing.
    fn is_too_small(&self, index: usize) -> bool {
        let Partition { gathered, file, .. } = &self.partitions[index];
        let row_groups = file.as_ref().map_or(0, |file| file.row_groups);
        let min_bytes = MIN_ROW_GROUP_BYTES << (row_groups / ROW_GROUPS_PER_DOUBLING);
        // A column must fit in memory to be encoded.
        gathered.column_bytes.iter().all(|&bytes| bytes < min_bytes)
            && gathered.bytes() < min_bytes.max(self.format.columns.len() * MIB)
            && gathered.bytes_in_memory < 4 * min_bytes
    }

    fn take_gathered(&mut self, index: usize) -> RowGroupBuffer {
        let partition = &mut self.partitions[index];
        self.waiting.remove(&partition.waiting_since);
        mem::take(&mut partition.gathered)
    }

    async fn end_row_group(&mut self, index: usize) -> Result<()> {
        let rows = self.take_gathered(index);
        if rows.count == 0 {
            return Ok(());
        }
        let mut file = match self.take_file(index) {
            Some(file) => file,
            None => self.create_file(index).await?,
        };
        let last_key = rows.batches.last().map(|last| self.keys.last_of(last));
        self.partitions[index].written_key = last_key.transpose()?.unwrap_or_default();
        self.append(&mut file, rows).await?;
        self.partitions[index].file = Some(file);
        self.open.push_back(index);
        Ok(())
    }

    async fn append(&mut self, file: &mut File, rows: RowGroupBuffer) -> Result<()> {
        let inputs = &self.format.columns;
        // Rows that have spilled come back a column at a time.
        let step = if rows.has_spilled() { 1 } else { inputs.len() };
        for first in (0..inputs.len()).step_by(step) {
            let columns = first..first + step;
            let bytes = inputs[columns.clone()]
                .iter()
                .map(|&input| rows.column_bytes[input]);
            // The pages grow while the rows are freed.
            let permit = self
                .budget
                .encoding
                .admit(bytes.sum::<usize>() * 3 / 2)
                .await;
            self.files.check()?;
            let shrinkage = self
                .file_size
                .as_ref()
                .and_then(|size| size.shrinkage_for(rows.count));
            file.append(
                self.encoder.start(&rows, columns, &file.pages),
                permit,
                shrinkage,
            );
        }
        file.row_groups += 1;
        Ok(())
    }

    async fn end_file(&mut self, index: usize) -> Result<()> {
        self.end_row_group(index).await?;
        self.close_file(index);
        Ok(())
    }

    async fn create_file(&mut self, index: usize) -> Result<File> {
        if self.open.len() == self.budget.uploads.open_files {
            self.evict(self.open[0]).await?;
        }
        let Partition {
            directory, pages, ..
        } = &self.partitions[index];
        self.files.create(directory, pages.clone()).await
    }

    /// Closes a file before it is full. Buffered rows that tie with its last key go into it first.
    async fn evict(&mut self, index: usize) -> Result<()> {
        if self.partitions[index].gathered.has_spilled() {
            return Box::pin(self.end_file(index)).await;
        }
        let gathered = mem::take(&mut self.partitions[index].gathered);
        let (mut ties, mut rest) = (RowGroupBuffer::default(), RowGroupBuffer::default());
        for batch in gathered.batches {
            let tied = match rest.count {
                0 => self
                    .keys
                    .leading_ties(&batch, &self.partitions[index].written_key)?,
                _ => 0,
            };
            let (front, back) = (
                batch.slice(0, tied),
                batch.slice(tied, batch.num_rows() - tied),
            );
            for (rows, part) in [(&mut ties, front), (&mut rest, back)] {
                if part.num_rows() > 0 {
                    rows.push(part.clone(), &column_bytes(&part));
                }
            }
        }
        match rest.count {
            0 => drop(self.waiting.remove(&self.partitions[index].waiting_since)),
            _ => rest.permits = gathered.permits,
        }
        self.partitions[index].gathered = rest;
        if ties.count > 0 {
            let mut file = self.take_file(index).expect("the file is open");
            self.append(&mut file, ties).await?;
            file.close();
        }
        self.close_file(index);
        Ok(())
    }

    fn close_file(&mut self, index: usize) {
        if let Some(file) = self.take_file(index) {
            file.close();
        }
        self.file_size.iter_mut().for_each(FileSize::start_file);
        let partition = &mut self.partitions[index];
        (partition.file_rows, partition.last_key) = (partition.gathered.count, None);
        partition.written_key.clear();
        partition.pages = Pages::default();
    }

    fn take_file(&mut self, index: usize) -> Option<File> {
        self.open.retain(|&open| open != index);
        self.partitions[index].file.take()
    }
}

/// The first rows, at least one, within both bounds, with the bytes of each column.
fn head(batch: &RecordBatch, max_rows: usize, max_bytes: usize) -> (RecordBatch, Vec<usize>) {
    let mut rows = max_rows.min(batch.num_rows());
    loop {
        let head = batch.slice(0, rows);
        let bytes = column_bytes(&head);
        if rows == 1 || bytes.iter().sum::<usize>() <= max_bytes {
            return (head, bytes);
        }
        rows /= 2;
    }
}
