//! Mappings of huge pages for output, and their reuse.
//!
//! Faulting in 4 KiB pages would halve the speed of a download. Even for huge ones, the kernel's
//! zeroing takes as long as our copy. So a mapping that nothing uses any more waits a few seconds for the
//! next output, with its pages marked as free: the system takes them at once if it needs them.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use memmap2::{Advice, MmapMut, MmapRaw, UncheckedAdvice};
use parking_lot::Mutex;

use crate::device::exit::check_process;
use crate::{Error, Result};

pub(super) const HUGE_PAGE: usize = 2 << 20;
/// Mappings up to this size are all alike, so that any can be reused.
pub(super) const MAPPING_BYTES: usize = 64 << 20;
const MAX_KEPT_PAGES: usize = (256 << 20) / HUGE_PAGE;
const IDLE_TIME: Duration = Duration::from_secs(2);

/// Pages that nothing uses, in mappings of which other pages are still in use.
static KEPT_PAGES: AtomicUsize = AtomicUsize::new(0);
static IDLE: Mutex<Idle> = Mutex::new(Idle {
    mappings: Vec::new(),
    has_sweeper: false,
});

struct Idle {
    /// Those that nothing uses, each with the time since when. The oldest is first.
    mappings: Vec<(MmapRaw, Instant)>,
    has_sweeper: bool,
}

/// Unmaps each mapping that has been idle for long enough, and ends with the last.
fn sweep() {
    let mut has_more = true;
    while has_more {
        std::thread::sleep(IDLE_TIME / 4);
        let mut idle = IDLE.lock();
        let old = idle
            .mappings
            .partition_point(|(_, since)| since.elapsed() >= IDLE_TIME);
        let expired = Vec::from_iter(idle.mappings.drain(..old));
        has_more = !idle.mappings.is_empty();
        idle.has_sweeper = has_more;
        drop(idle);
        drop(expired);
    }
}

pub(super) struct Mapping {
    map: ManuallyDrop<MmapRaw>,
    /// The offset of the first huge page.
    first: usize,
    keeps_pages: bool,
    kept_pages: AtomicUsize,
}

impl Mapping {
    /// Memory of which `len` bytes will be written. With `keeps_pages`, freed pages are kept for reuse.
    /// That suits only short-lived output, since no page is reused until the whole mapping is free.
    pub fn new(len: usize, keeps_pages: bool) -> Result<Arc<Self>> {
        let capacity = len.next_multiple_of(HUGE_PAGE).max(MAPPING_BYTES);
        let reused = (len <= MAPPING_BYTES)
            .then(|| IDLE.lock().mappings.pop())
            .flatten();
        let has_pages = reused.is_some();
        let map: MmapRaw = match reused {
            Some((map, _)) => map,
            None => MmapMut::map_anon(capacity + HUGE_PAGE)
                .map_err(|error| Error::HostMemory(error.to_string()))?
                .into(),
        };
        let first = map.as_ptr().align_offset(HUGE_PAGE);
        let mapping = Self {
            map: ManuallyDrop::new(map),
            first,
            keeps_pages,
            kept_pages: AtomicUsize::new(0),
        };

        // A mostly unused last page is not made huge. If the advice is refused, only speed is lost.
        let huge_bytes = (len + HUGE_PAGE / 4) / HUGE_PAGE * HUGE_PAGE;
        mapping
            .map
            .advise_range(Advice::HugePage, first, huge_bytes)
            .ok();
        mapping
            .map
            .advise_range(
                Advice::NoHugePage,
                first + huge_bytes,
                capacity - huge_bytes,
            )
            .ok();
        if has_pages {
            let used = len.next_multiple_of(4096);
            // SAFETY: nothing uses the mapping yet.
            unsafe { mapping.discard(used, capacity - used) };
        }
        Ok(Arc::new(mapping))
    }

    /// The address of the first huge page.
    pub fn start(&self) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add(self.first)
    }

    /// # Safety
    /// Nothing may read the range again before it writes it.
    unsafe fn discard(&self, offset: usize, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            self.map
                .unchecked_advise_range(UncheckedAdvice::DontNeed, self.first + offset, len)
        }
        .ok();
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let map = unsafe { ManuallyDrop::take(&mut self.map) };
        let kept_pages = *self.kept_pages.get_mut();
        KEPT_PAGES.fetch_sub(kept_pages, Relaxed);
        let is_reusable = kept_pages > 0 && map.len() == MAPPING_BYTES + HUGE_PAGE;
        // SAFETY: nothing lies on it, and its next user reads only what it has written.
        let free = || unsafe { map.unchecked_advise(UncheckedAdvice::Free) };
        // A child of `fork` has no sweeper, and the lock may have been held.
        if is_reusable && check_process().is_ok() && free().is_ok() {
            let mut idle = IDLE.lock();
            idle.mappings.push((map, Instant::now()));
            if !idle.has_sweeper {
                let thread = std::thread::Builder::new().name("gpu-sort-pages".into());
                idle.has_sweeper = thread.spawn(sweep).is_ok();
            }
        }
    }
}

/// One huge page of a mapping, shared by the slabs that overlap it.
pub(super) struct Page {
    pub mapping: Arc<Mapping>,
    pub offset: usize,
}

impl Drop for Page {
    fn drop(&mut self) {
        if self.mapping.keeps_pages
            && KEPT_PAGES
                .fetch_update(Relaxed, Relaxed, |kept| {
                    (kept < MAX_KEPT_PAGES).then_some(kept + 1)
                })
                .is_ok()
        {
            self.mapping.kept_pages.fetch_add(1, Relaxed);
        } else {
            // SAFETY: no slab overlaps the page any more.
            unsafe { self.mapping.discard(self.offset, HUGE_PAGE) };
        }
    }
}
