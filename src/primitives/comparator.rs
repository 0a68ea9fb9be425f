//! Orders that the caller defines in kernel source.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::number::Kind;
use super::request::value_type;
use super::{Direction, Number};
use crate::device::{KernelArg, KernelType, Program};

/// An order of keys `K`, for [`MergeSort`](super::MergeSort) and [`TileSort`](super::TileSort).
///
/// It is compiled into the sort's kernels when first used, and the result is cached by its source.
/// So put what changes from call to call in the arguments.
///
/// ```
/// # use datafusion_gpu_sort::device::{Device, DeviceSelector};
/// # use datafusion_gpu_sort::primitives::{Comparator, MergeSort, Sort};
/// # let stream = Device::open(&DeviceSelector::Auto)?.stream()?;
/// const NEAREST_FIRST: &str = "
///     using Key = float;
///     struct Arguments { float target; };
///     DEVICE bool less(const Key& a, const Key& b, const Arguments& to) {
///         return (a - to.target) * (a - to.target) < (b - to.target) * (b - to.target);
///     }";
/// // SAFETY: the source reads nothing but its parameters.
/// let nearest = unsafe { Comparator::from_source(NEAREST_FIRST, &5.0f32) };
/// let mut keys = stream.upload(&[1.0f32, 7.0, 4.0])?;
/// MergeSort::by(&nearest).sort_keys(&stream, &mut keys)?;
/// assert_eq!(stream.download(&keys)?, [4.0, 7.0, 1.0]);
/// # Ok::<(), datafusion_gpu_sort::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Comparator<K> {
    source: String,
    arguments: Vec<u8>,
    /// Whether keys that tie are the same in every bit.
    ties_are_identical: bool,
    _key: PhantomData<fn(K)>,
}

/// A comparator's arguments, as the kernels take them. `device/comparator.h` checks their size.
#[derive(Clone, Copy)]
pub(super) struct KeyOrder<'a>(&'a [u8]);

impl KernelArg for KeyOrder<'_> {
    fn bytes(&self) -> &[u8] {
        self.0
    }
}

impl KernelType for KeyOrder<'_> {
    fn name() -> String {
        "KeyOrder".into()
    }
}

impl<K: Number> Comparator<K> {
    /// The order that [`RadixSort`](super::RadixSort) gives numbers.
    pub fn natural() -> Self {
        let letter = if K::FORMAT.kind == Kind::Unsigned {
            'u'
        } else {
            'i'
        };
        let source = format!(
            "#define NUMBER {letter}{}\n#define IS_FLOAT {}\n#include \"device/natural_order.h\"",
            K::FORMAT.bits,
            K::FORMAT.kind == Kind::Float
        );
        // SAFETY: the source reads nothing but its keys.
        let comparator = unsafe { Self::from_source(&source, &()) };
        Self {
            ties_are_identical: true,
            ..comparator
        }
    }
}

impl<K: Pod> Comparator<K> {
    /// An order from HIP C++ source, which comes after `platform.h` and defines three names:
    ///
    /// - the type `Key`, laid out like `K`;
    /// - the type `Arguments`, laid out like `arguments` (an empty struct for `&()`);
    /// - `DEVICE bool less(const Key& a, const Key& b, const Arguments& arguments)`.
    ///
    /// A sort gives [`Error::Compile`](crate::Error::Compile), with the compiler's message, if the
    /// source does not compile or a size differs. If `less` is no strict weak order, the sort stays
    /// inside its buffers and compares only keys of the input. But its result means nothing: items may
    /// be repeated or lost, and a place of the output, or of the indices, may keep what it held.
    ///
    /// # Safety
    /// `less` must return, and be free of undefined behaviour, for every two keys that it is used
    /// to sort. Any buffer that `arguments` points to must be claimed for the sort's stream with
    /// [`read_on`](crate::device::DeviceBuffer::read_on), and live until the sort has been queued.
    pub unsafe fn from_source(source: &str, arguments: &impl Pod) -> Self {
        let mut bytes = bytemuck::bytes_of(arguments).to_vec();
        // An empty struct has one byte in C++.
        bytes.resize(bytes.len().max(1), 0);
        Self {
            source: source.to_owned(),
            arguments: bytes,
            ties_are_identical: false,
            _key: PhantomData,
        }
    }

    pub(super) fn arguments(&self) -> KeyOrder<'_> {
        KeyOrder(&self.arguments)
    }

    pub(super) fn ties_are_identical(&self) -> bool {
        self.ties_are_identical
    }

    /// The kernels of `file`, built around this order.
    pub(super) fn program(&self, file: &str, direction: Direction, value_bytes: usize) -> Program {
        let source = &self.source;
        // `abi.h` comes before the source, whose macros would otherwise apply to it.
        Program::new(format!(
            "#include \"platform.h\"\n#include \"abi.h\"\n#line 1 \"comparator\"\n{source}\n#include \"{file}\"\n"
        ))
        .define("KEY_BYTES", size_of::<K>())
        .define("ARGUMENT_BYTES", self.arguments.len())
        .define("IS_DESCENDING", direction == Direction::Descending)
        .define("VALUE", value_type(value_bytes).unwrap_or_default())
    }
}
