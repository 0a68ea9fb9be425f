//! Lets idle threads encode a row group while it still fills.
//!
//! Rows from DataFusion's merge come slowly, on one thread, so otherwise the last row group would be
//! encoded only after all else is done. A head start is optional work: it may be dropped at any time,
//! and the file is the same with it or without.

use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;

use super::chunk::OpenChunk;

/// The part of one column that has been encoded. Clones share it.
#[derive(Clone, Default)]
pub struct HeadStart(Arc<Mutex<State>>);

#[derive(Default)]
enum State {
    #[default]
    Unstarted,
    Open(OpenChunk),
    /// Taken or given up.
    Over,
}

impl HeadStart {
    /// Replaces the chunk with what `extend` makes of it, unless another thread is at it.
    pub fn advance(&self, extend: impl FnOnce(Option<OpenChunk>) -> Option<OpenChunk>) {
        let Some(mut state) = self.0.try_lock() else {
            return;
        };
        let extended = match mem::replace(&mut *state, State::Over) {
            State::Unstarted => extend(None),
            State::Open(chunk) => extend(Some(chunk)),
            State::Over => None,
        };
        *state = extended.map_or(State::Over, State::Open);
    }

    /// Waits for a thread that is advancing it.
    pub fn take(&self) -> Option<OpenChunk> {
        match mem::replace(&mut *self.0.lock(), State::Over) {
            State::Open(chunk) => Some(chunk),
            _ => None,
        }
    }
}
