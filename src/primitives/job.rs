//! A sort's buffers with their types erased, checked and claimed for its stream.

use bytemuck::Pod;

use super::{Buffers, InvalidSort, Segments};
use crate::Result;
use crate::device::{Code, DeviceBuffer, DevicePtr, Stream, Target, kernel_enum, kernel_struct};

kernel_enum! {
    /// One of the three buffers that items move between.
    pub(super) enum Side as "Side" {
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
    pub(super) struct Addresses as "Column<u8>" {
        /// Null for `u32` items that are their own places.
        pub input: DevicePtr<u8>,
        pub spare: DevicePtr<u8>,
        pub home: DevicePtr<u8>,
    }
}

kernel_struct! {
    pub(super) struct ColumnsArgument as "Columns<u8>" {
        keys: Addresses,
        values: Addresses,
        pub start: Code<Side>,
        pub output: Code<Side>,
    }
}

/// Keys or values. The default is no values.
#[derive(Default)]
pub(super) struct Column {
    pub addresses: Addresses,
    pub item_bytes: usize,
    /// Whether the result may be left in the spare buffer.
    can_switch: bool,
    pooled_spare: Option<DeviceBuffer<u8>>,
}

impl Column {
    /// The column is valid for as long as `buffers` is borrowed. Also returns its length.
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
        let column = Self {
            addresses: Addresses {
                input: input.cast(),
                spare: spare.cast(),
                home: home.cast(),
            },
            item_bytes: size_of::<T>(),
            can_switch: matches!(buffers, Buffers::Double(_)),
            pooled_spare: None,
        };
        Ok((column, len))
    }

    /// A column that is sorted in place, in a buffer that outlives it.
    pub fn in_place<T: Pod>(stream: &Stream, buffer: &mut DeviceBuffer<T>) -> Result<Self> {
        Ok(Self::claim(stream, &mut Buffers::InPlace(buffer))?.0)
    }

    /// Makes each item start as its own place, whatever the buffer holds.
    pub fn of_places(mut self) -> Self {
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
pub struct Job<'a> {
    pub(super) stream: &'a Stream,
    pub(super) len: u32,
    pub(super) keys: Column,
    pub(super) values: Column,
    pub(super) segments: Option<&'a Segments>,
    /// Where the algorithm leaves the result.
    pub(super) output: Side,
}

impl<'a> Job<'a> {
    pub(super) fn target(&self) -> &'static Target {
        &self.stream.device().info().target
    }

    /// A job over the same places with other columns.
    pub(super) fn with_columns(&self, keys: Column, values: Column) -> Self {
        Self {
            keys,
            values,
            output: Side::Home,
            ..*self
        }
    }

    /// The length of the longest stretch that has to be sorted, or a bound on it.
    pub(super) fn longest(&self) -> u32 {
        self.segments
            .map_or(self.len, |segments| segments.longest().min(self.len))
    }

    pub(super) fn ensure_spares(&mut self) -> Result<()> {
        self.keys.ensure_spare(self.stream, self.len)?;
        self.values.ensure_spare(self.stream, self.len)
    }

    /// Where the forms allow it, makes the spare side the output, so that one move is enough.
    pub(super) fn prefer_one_move(&mut self) {
        let mut columns = [&mut self.keys, &mut self.values];
        let allows = |column: &&mut Column| {
            column.is_empty() || column.can_switch || !column.starts_at_home()
        };
        if self.segments.is_none() && columns.iter().all(allows) {
            for column in columns.iter_mut().filter(|column| !column.can_switch) {
                column.addresses.spare = column.addresses.home;
            }
            self.output = Side::Spare;
        }
    }

    pub(super) fn columns_argument(&self) -> ColumnsArgument {
        let at_home = self.keys.starts_at_home() && self.values.starts_at_home();
        ColumnsArgument {
            keys: self.keys.addresses,
            values: self.values.addresses,
            start: if at_home { Side::Home } else { Side::Input }.into(),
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
