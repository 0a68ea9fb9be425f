//! Sorting by way of a permutation, for keys and values that the kernels do not move themselves.

use std::mem;

use super::launch::{self, THREADS};
use super::number::Encoding;
use super::request::{ClaimedBuffers, SortRequest, value_type};
use crate::Result;
use crate::device::{DeviceBuffer, DevicePtr, Program, kernel_struct, kernels};

/// The most fields that 64 consecutive bits of a key can touch.
const MAX_KEY_FIELDS: usize = 9;

kernel_struct! {
    /// A record's field, and where its encoded bits lie in a word of the key.
    pub(super) struct KeyField as "KeyField" {
        pub encoding: Encoding,
        pub offset: u64,
        pub bytes: u32,
        pub shift: i32,
    }
}

kernel_struct! {
    /// The fields that make up 64 bits of a record's key.
    pub(super) struct KeyWord as "KeyWord" {
        pub fields: [KeyField; MAX_KEY_FIELDS],
        pub count: u64,
    }
}

kernels! {
    pub(super) struct PermutationKernels {
        fn move_items(
            from: DevicePtr<u8>,
            to: DevicePtr<u8>,
            permutation: DevicePtr<u32>,
            count: u64,
            item_bytes: u64,
            permute: u32,
        );
        fn pack_key_word(
            records: DevicePtr<u8>,
            record_bytes: u64,
            permutation: DevicePtr<u32>,
            count: u64,
            layout: KeyWord,
            words: DevicePtr<u64>,
        );
    }
}

pub(super) fn program() -> Program {
    Program::file("device/permutation.h")
        .define("BLOCK_THREADS", THREADS)
        .define("MAX_KEY_FIELDS", MAX_KEY_FIELDS)
}

#[cfg(test)]
pub(super) fn variant() -> Program {
    PermutationKernels::checked(program())
}

/// For each output index, the input index of its item. The kernels are loaded up front, so that
/// a failure to load them leaves the data as it was.
pub(super) struct Permutation {
    indices: DeviceBuffer<u32>,
    kernels: PermutationKernels,
}

impl Permutation {
    /// Allocates an index for each item. Items that no segment covers keep the kernels' `GAP` mark.
    pub fn new(request: &SortRequest) -> Result<Self> {
        let mut indices = request.stream.uninit(request.len as usize)?;
        if request.segments.is_some() {
            request.stream.fill_bytes(&mut indices, 0xff)?;
        }
        let kernels = PermutationKernels::load(request.stream.device(), program())?;
        Ok(Self { indices, kernels })
    }

    pub fn claim(&mut self, request: &SortRequest) -> Result<ClaimedBuffers> {
        ClaimedBuffers::in_place(request.stream, &mut self.indices)
    }

    /// Gathers the items of each of `targets` into its home buffer.
    pub fn apply(&self, request: &SortRequest, targets: &mut [ClaimedBuffers]) -> Result<()> {
        Self::reserve(request, targets)?;
        for target in targets.iter().filter(|target| !target.is_empty()) {
            let (at, bytes) = (target.addresses, target.item_bytes);
            if at.input.address() == 0 {
                self.move_items(
                    request,
                    self.indices.read_on(request.stream)?.cast(),
                    at.home,
                    bytes,
                    false,
                )?;
            } else if target.starts_at_home() {
                self.move_items(request, at.input, at.spare, bytes, true)?;
                self.move_items(request, at.spare, at.home, bytes, false)?;
            } else {
                self.move_items(request, at.input, at.home, bytes, true)?;
            }
        }
        Ok(())
    }

    fn reserve(request: &SortRequest, targets: &mut [ClaimedBuffers]) -> Result<()> {
        let mut in_place = targets.iter_mut().filter(|target| target.starts_at_home());
        in_place.try_for_each(|target| target.ensure_spare(request.stream, request.len))
    }

    fn move_items(
        &self,
        request: &SortRequest,
        from: DevicePtr<u8>,
        to: DevicePtr<u8>,
        item_bytes: usize,
        permute: bool,
    ) -> Result<()> {
        let blocks = launch::blocks_for_items(
            request.stream,
            request.len as usize * item_bytes.div_ceil(8),
        );
        let indices = self.indices.read_on(request.stream)?;
        // SAFETY: both ends hold `request.len` items, and an index is below that or marks a gap.
        unsafe {
            self.kernels.move_items(
                request.stream,
                blocks,
                from,
                to,
                indices,
                request.len.into(),
                item_bytes as u64,
                permute.into(),
            )
        }
    }
}

/// Runs `sort` with the values if the kernels can move them. Otherwise it runs with indices as the
/// values, and the real ones are gathered afterwards.
pub(super) fn with_any_values(
    request: &mut SortRequest,
    sort: impl FnOnce(&mut SortRequest) -> Result<()>,
) -> Result<()> {
    if value_type(request.values.item_bytes).is_some() {
        return sort(request);
    }
    let mut values = [mem::take(&mut request.values)];
    let mut permutation = Permutation::new(request)?;
    Permutation::reserve(request, &mut values)?;
    let keys = mem::take(&mut request.keys).staying_home();
    sort(&mut request.with_buffers(keys, permutation.claim(request)?.of_indices()))?;
    permutation.apply(request, &mut values)
}

/// Runs `find`, which sorts indices and moves no keys, and then gathers keys and values.
pub(super) fn with_unmoved_keys(
    request: &mut SortRequest,
    find: impl FnOnce(&SortRequest, ClaimedBuffers) -> Result<()>,
) -> Result<()> {
    let mut permutation = Permutation::new(request)?;
    find(request, permutation.claim(request)?.of_indices())?;
    let mut targets = [mem::take(&mut request.keys), mem::take(&mut request.values)];
    permutation.apply(request, &mut targets)
}
