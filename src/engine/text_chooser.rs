//! Chooses, batch by batch, the view arrays whose text stays on the host.

use std::collections::HashMap;
use std::hash::BuildHasher;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use parking_lot::Mutex;

use super::layout::DeviceLayout;
use crate::columns::{TextUse, Views};

/// More sets of buffers than this are not being shared, and are forgotten.
const MAX_KNOWN_BUFFERS: usize = 4096;

/// A batch is judged together with all earlier ones over the same buffers, from any input, since the rows
/// that share a text after a join are far apart.
#[derive(Default)]
pub(super) struct TextChooser {
    /// For each node and set of buffers: the text of all rows that have pointed into those.
    seen: Mutex<HashMap<(usize, u64), TextUse>>,
}

/// The numbers of some nodes, in rising order.
#[derive(Default)]
pub(super) struct TextChoice {
    pub on_host: Vec<usize>,
    /// Those of them whose rows share their text.
    pub shared: Vec<usize>,
}

impl TextChooser {
    /// By [`TextUse::stays_on_host`].
    pub fn choose(
        &self,
        layout: &DeviceLayout,
        batch: &RecordBatch,
        keeps_long_text: bool,
    ) -> TextChoice {
        let mut choice = TextChoice::default();
        layout.walk(batch, |node, array| {
            let Some(views) = Views::of(array) else {
                return;
            };
            let text = views.text_use();
            let Some(first) = views.buffers.first().filter(|_| !text.is_short()) else {
                return;
            };
            let (key, mut seen) = ((node.id, fingerprint(first)), self.seen.lock());
            if seen.len() >= MAX_KNOWN_BUFFERS {
                seen.clear();
            }
            let all = seen.entry(key).or_default();
            *all = text.after(*all);
            choice
                .on_host
                .extend(all.stays_on_host(keeps_long_text).then_some(node.id));
            choice
                .shared
                .extend(all.stays_on_host(false).then_some(node.id));
        });
        choice
    }
}

/// Tells buffers apart without holding them. An address alone may be that of one which was freed.
fn fingerprint(buffer: &Buffer) -> u64 {
    let sample = buffer.len().min(256);
    let ends = (&buffer[..sample], &buffer[buffer.len() - sample..]);
    foldhash::fast::FixedState::default().hash_one((buffer.as_ptr(), buffer.len(), ends))
}
