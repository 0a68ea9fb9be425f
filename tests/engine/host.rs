//! A host with a memory limit, whose "files" count how they are used.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion_gpu_sort::engine::{Host, HostResult, SpillFile, SpillWriter};
use futures::StreamExt;
use futures::stream::{self, BoxStream};

#[derive(Default)]
pub struct Gauge {
    now: AtomicUsize,
    peak: AtomicUsize,
}

impl Gauge {
    fn try_add(&self, amount: usize, limit: usize) -> bool {
        let added = self.now.fetch_update(SeqCst, SeqCst, |now| {
            Some(now + amount).filter(|sum| *sum <= limit)
        });
        added
            .map(|before| self.peak.fetch_max(before + amount, SeqCst))
            .is_ok()
    }

    pub fn now(&self) -> usize {
        self.now.load(SeqCst)
    }

    pub fn peak(&self) -> usize {
        self.peak.load(SeqCst)
    }
}

pub struct TestHost {
    limit: usize,
    pub memory: Gauge,
    pub files: Arc<Gauge>,
    most_files: usize,
}

impl TestHost {
    pub fn new(limit: usize, most_files: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            memory: Gauge::default(),
            files: Arc::default(),
            most_files,
        })
    }

    pub fn unlimited() -> Arc<Self> {
        Self::new(usize::MAX, 0)
    }
}

impl Host for TestHost {
    fn try_grow(&self, bytes: usize) -> bool {
        self.memory.try_add(bytes, self.limit)
    }

    fn shrink(&self, bytes: usize) {
        self.memory.now.fetch_sub(bytes, SeqCst);
    }

    fn create_spill(&self, _schema: &SchemaRef) -> HostResult<Box<dyn SpillWriter>> {
        if !self.files.try_add(1, self.most_files) {
            return Err("the disk is full".into());
        }
        Ok(Box::new(File {
            batches: Vec::new(),
            files: Arc::clone(&self.files),
        }))
    }
}

struct File {
    batches: Vec<RecordBatch>,
    files: Arc<Gauge>,
}

impl SpillWriter for File {
    fn write(&mut self, batch: &RecordBatch) -> HostResult<()> {
        self.batches.push(batch.clone());
        Ok(())
    }

    fn finish(self: Box<Self>) -> HostResult<Arc<dyn SpillFile>> {
        Ok(Arc::new(*self))
    }
}

impl SpillFile for File {
    fn read(&self) -> BoxStream<'static, HostResult<RecordBatch>> {
        stream::iter(self.batches.clone()).map(Ok).boxed()
    }
}

impl Drop for File {
    fn drop(&mut self) {
        self.files.now.fetch_sub(1, SeqCst);
    }
}
