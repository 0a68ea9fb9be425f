//! Collects the bytes of a file without copying its pages.
//!
//! Parquet's file writer takes each page from a page store and passes it to a `Write` as a slice.
//! [`Pages`] is both the store and the `Write`, so it recognizes the slice and keeps the page's own
//! buffer. Copying would put the whole file through one thread.

use std::sync::Arc;
use std::{io, mem};

use bytes::Bytes;
use datafusion::parquet::arrow::arrow_writer::{
    InMemoryPageStore, PageKey, PageStore, PageStoreArgs, PageStoreFactory,
};
use datafusion::parquet::errors::Result;
use parking_lot::Mutex;

#[derive(Clone, Debug, Default)]
pub struct Pages {
    state: Arc<Mutex<State>>,
    drops_first_page: bool,
}

#[derive(Debug, Default)]
struct State {
    last_taken: Bytes,
    written: Vec<Bytes>,
}

impl Pages {
    /// What has been written since the last call.
    pub fn drain(&self) -> Vec<Bytes> {
        mem::take(&mut *self.state.lock()).written
    }

    /// The same file, for a column chunk whose first data page is to stay out of it.
    pub fn without_first_page(&self) -> Self {
        Self {
            drops_first_page: true,
            ..self.clone()
        }
    }
}

impl io::Write for Pages {
    fn write(&mut self, slice: &[u8]) -> io::Result<usize> {
        let mut state = self.state.lock();
        let bytes = match std::ptr::eq(slice, &state.last_taken[..]) {
            true => mem::take(&mut state.last_taken),
            false => Bytes::copy_from_slice(slice),
        };
        state.written.push(bytes);
        Ok(slice.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PageStoreFactory for Pages {
    fn create(&self, _: &PageStoreArgs) -> Result<Box<dyn PageStore>> {
        Ok(Box::new(Store {
            held: InMemoryPageStore::default(),
            file: self.clone(),
            // A page comes as its header and its body. The dictionary comes last.
            buffers_to_drop: if self.drops_first_page { 2 } else { 0 },
        }))
    }
}

struct Store {
    held: InMemoryPageStore,
    file: Pages,
    buffers_to_drop: usize,
}

impl PageStore for Store {
    fn put(&mut self, mut page: Bytes) -> Result<PageKey> {
        if self.buffers_to_drop > 0 {
            self.buffers_to_drop -= 1;
            page.clear();
        }
        self.held.put(page)
    }

    fn take(&mut self, key: PageKey) -> Result<Bytes> {
        let page = self.held.take(key)?;
        self.file.state.lock().last_taken = page.clone();
        Ok(page)
    }
}
