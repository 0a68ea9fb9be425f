//! The exclusive scan.

use datafusion_gpu_sort::primitives::{Counter, exclusive_scan};

use crate::data::{around, random};
use crate::harness::stream;

fn check<T: Counter + PartialEq>(add: fn(T, T) -> T) {
    let stream = stream();
    for len in around([1, 256, 3_840, 7_680])
        .into_iter()
        .chain([(1 << 20) + 123])
    {
        let mut numbers = random::<T>(len, len);
        let mut buffer = stream.upload(&numbers).unwrap();
        let total = exclusive_scan(&stream, &mut buffer).unwrap();
        let sum = numbers.iter_mut().fold(T::zeroed(), |sum, number| {
            add(sum, std::mem::replace(number, sum))
        });
        assert!(
            stream.download(&buffer).unwrap() == numbers,
            "{len} numbers"
        );
        assert!(
            stream.download(&total).unwrap() == [sum],
            "the total of {len} numbers"
        );
    }
}

#[test]
fn gives_running_sums_that_wrap() {
    check(u32::wrapping_add);
    check(u64::wrapping_add);
}
