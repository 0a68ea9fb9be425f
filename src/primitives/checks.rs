//! Whether a buffer is in order.

use super::launch::{self, THREADS};
use super::{Direction, Number};
use crate::Result;
use crate::device::{DeviceBuffer, Program, Stream};

pub(super) fn program() -> Program {
    Program::file("device/checks.h").define("BLOCK_THREADS", THREADS)
}

/// Checks on the device whether `keys` are in order, and waits for the answer.
pub fn is_sorted<K: Number>(
    stream: &Stream,
    keys: &DeviceBuffer<K>,
    direction: Direction,
) -> Result<bool> {
    Ok(stream.download(&count_out_of_order(stream, keys, direction)?)? == [0])
}

/// Queues a count of the keys that belong before their predecessor, into a buffer of one item.
/// It is [`is_sorted`] without the wait.
pub fn count_out_of_order<K: Number>(
    stream: &Stream,
    keys: &DeviceBuffer<K>,
    direction: Direction,
) -> Result<DeviceBuffer<u64>> {
    let kernel = stream
        .device()
        .load(&program())?
        .kernel("count_out_of_order")?;
    let mut total = stream.zeroed(1)?;
    // SAFETY: the kernel reads `keys` and adds to `total`.
    unsafe {
        stream.launch(
            &kernel,
            launch::blocks_for_items(stream, keys.len()),
            THREADS,
            0,
            &[
                &keys.read_on(stream)?,
                &(keys.len() as u64),
                &(size_of::<K>() as u32),
                &K::FORMAT.encoding(direction),
                &total.write_on(stream)?,
            ],
        )?;
    }
    Ok(total)
}
