//! A sort's buffers with their types erased, checked and claimed for its stream.

use bytemuck::Pod;

use super::{Buffers, InvalidSort, Segments};
use crate::Result;
use crate::device::{Code, DeviceBuffer, DevicePtr, Stream, Target, kernel_enum, kernel_struct};

kernel_enum! {
    /// One of the three buffers that items move between.
    pub(super) enum BufferId as "BufferId" {
        /// Where they start. It is only read, and may be the same memory as `Home`.
        Input = "INPUT",
        /// Scratch memory, or the alternate of a double buffer.
        Spare = "SPARE",
        /// Where the caller expects the result, unless a double buffer switches.
        Home = "HOME",
    }
}

kernel_struct! {
    #[derive(Default)]
    pub(super) struct ItemBuffers as "ItemBuffers<u8>" {
        /// Null for `u32` items that are their own indices.
        pub input: DevicePtr<u8>,
        pub spare: DevicePtr<u8>,
        pub home: DevicePtr<u8>,
    }
}

kernel_struct! {
    pub(super) struct SortBuffers as "SortBuffers<u8>" {
        keys: ItemBuffers,
        values: ItemBuffers,
        pub start: Code<BufferId>,
        pub output: Code<BufferId>,
    }
}

/// The buffers of the keys, or of the values. The default stands for no values.
#[derive(Default)]
pub(super) struct ClaimedBuffers {
    pub addresses: ItemBuffers,
    pub item_bytes: usize,
    /// Whether the result may be left in the spare buffer.
    can_switch: bool,
    pooled_spare: Option<DeviceBuffer<u8>>,
}

impl ClaimedBuffers {
    /// The result is valid for as long as `buffers` is borrowed. Also returns their length.
    pub fn claim<T: Pod>(stream: &Stream, buffers: &mut Buffers<T>) -> Result<(Self, usize)> {
        let (len, input, spare, home) = match buffers {
            Buffers::InPlace(buffer) => {
                let home = buffer.write_on(stream)?;
                (buffer.len(), home, DevicePtr::NULL, home)
            }
            Buffers::Copy(input, output) => {
                InvalidSort::check_lengths(input.len(), output.len())?;
                (
                    input.len(),
                    input.read_on(stream)?,
                    DevicePtr::NULL,
                    output.write_on(stream)?,
                )
            }
            Buffers::Double(pair) => {
                InvalidSort::check_lengths(pair.current().len(), pair.alternate_mut().len())?;
                let home = pair.current_mut().write_on(stream)?;
                (
                    pair.current().len(),
                    home,
                    pair.alternate_mut().write_on(stream)?,
                    home,
                )
            }
        };
        let claimed = Self {
            addresses: ItemBuffers {
                input: input.cast(),
                spare: spare.cast(),
                home: home.cast(),
            },
            item_bytes: size_of::<T>(),
            can_switch: matches!(buffers, Buffers::Double(_)),
            pooled_spare: None,
        };
        Ok((claimed, len))
    }

    /// Claims a buffer that is sorted in place. It must outlive the result.
    pub fn in_place<T: Pod>(stream: &Stream, buffer: &mut DeviceBuffer<T>) -> Result<Self> {
        Ok(Self::claim(stream, &mut Buffers::InPlace(buffer))?.0)
    }

    /// Makes each item start as its own index, whatever the buffer holds.
    pub fn of_indices(mut self) -> Self {
        self.addresses.input = DevicePtr::NULL;
        self
    }

    /// Forbids leaving the result in the spare buffer.
    pub fn staying_home(mut self) -> Self {
        self.can_switch = false;
        self
    }

    pub fn is_empty(&self) -> bool {
        self.item_bytes == 0
    }

    pub fn starts_at_home(&self) -> bool {
        self.addresses.input.address() == self.addresses.home.address()
    }

    pub fn ensure_spare(&mut self, stream: &Stream, len: u32) -> Result<()> {
        if self.addresses.spare.address() == 0 && !self.is_empty() {
            let spare = stream.uninit(len as usize * self.item_bytes)?;
            self.addresses.spare = self.pooled_spare.insert(spare).write_on(stream)?;
        }
        Ok(())
    }
}

/// What an algorithm is asked to sort.
pub struct SortRequest<'a> {
    pub(super) stream: &'a Stream,
    pub(super) len: u32,
    pub(super) keys: ClaimedBuffers,
    pub(super) values: ClaimedBuffers,
    pub(super) segments: Option<&'a Segments>,
    /// Where the algorithm leaves the result.
    pub(super) output: BufferId,
}

impl<'a> SortRequest<'a> {
    pub(super) fn target(&self) -> &'static Target {
        &self.stream.device().info().target
    }

    /// A request for the same length and segments, with other keys and values.
    pub(super) fn with_buffers(&self, keys: ClaimedBuffers, values: ClaimedBuffers) -> Self {
        Self {
            keys,
            values,
            output: BufferId::Home,
            ..*self
        }
    }

    /// The length of the longest segment, or a bound on it. Without segments, the whole length.
    pub(super) fn longest(&self) -> u32 {
        self.segments
            .map_or(self.len, |segments| segments.longest().min(self.len))
    }

    pub(super) fn ensure_spares(&mut self) -> Result<()> {
        self.keys.ensure_spare(self.stream, self.len)?;
        self.values.ensure_spare(self.stream, self.len)
    }

    /// Lets a sort of one pass end in the spare buffer, which saves copying back. That needs double
    /// buffers, or an output apart from the input, which then serves as the spare.
    pub(super) fn prefer_one_move(&mut self) {
        let mut both = [&mut self.keys, &mut self.values];
        let allows = |claimed: &&mut ClaimedBuffers| {
            claimed.is_empty() || claimed.can_switch || !claimed.starts_at_home()
        };
        if self.segments.is_none() && both.iter().all(allows) {
            for claimed in both.iter_mut().filter(|claimed| !claimed.can_switch) {
                claimed.addresses.spare = claimed.addresses.home;
            }
            self.output = BufferId::Spare;
        }
    }

    pub(super) fn buffers_argument(&self) -> SortBuffers {
        let at_home = self.keys.starts_at_home() && self.values.starts_at_home();
        SortBuffers {
            keys: self.keys.addresses,
            values: self.values.addresses,
            start: if at_home {
                BufferId::Home
            } else {
                BufferId::Input
            }
            .into(),
            output: self.output.into(),
        }
    }
}

/// The kernels' type for values of this size, if they move such values themselves.
pub(super) fn value_type(bytes: usize) -> Option<&'static str> {
    match bytes {
        0 => Some("NoValue"),
        4 => Some("u32"),
        8 => Some("u64"),
        _ => None,
    }
}
