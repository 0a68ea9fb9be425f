//! Host copies to and from pinned memory, which are bound by the bandwidth of main memory.

/// As `copy_from_slice`, for bytes that this core will not read again. Where it can, it writes
/// past the cache, which saves reading the target's old contents.
pub(crate) fn bulk_copy(target: &mut [u8], source: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if target.len() >= 1024 {
        use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

        assert_eq!(target.len(), source.len());
        // SAFETY: any bytes are a vector, each load has 16 bytes, each store is aligned, and the
        // fence orders the stores before anything else touches the target.
        unsafe {
            let (head, vectors, tail) = target.align_to_mut::<__m128i>();
            let (source_head, rest) = source.split_at(head.len());
            let (source_vectors, source_tail) = rest.split_at(size_of_val(vectors));
            head.copy_from_slice(source_head);
            tail.copy_from_slice(source_tail);
            for (vector, bytes) in vectors.iter_mut().zip(source_vectors.chunks_exact(16)) {
                _mm_stream_si128(vector, _mm_loadu_si128(bytes.as_ptr().cast()));
            }
            _mm_sfence();
        }
        return;
    }
    target.copy_from_slice(source);
}

/// As [`bulk_copy`], for bytes that are computed. `fill` is given each block of the target in turn,
/// with its offset. The blocks are aligned for any number, and hold a whole count of them.
pub(crate) fn bulk_fill(target: &mut [u8], mut fill: impl FnMut(usize, &mut [u8])) {
    const BLOCK_BYTES: usize = 8 << 10;
    let mut block = [0u128; BLOCK_BYTES / 16];
    for (index, target) in target.chunks_mut(BLOCK_BYTES).enumerate() {
        let block = &mut bytemuck::cast_slice_mut(&mut block)[..target.len()];
        fill(index * BLOCK_BYTES, block);
        bulk_copy(target, block);
    }
}

/// Runs a loop that is compiled for AVX2 too, where 64-bit numbers compare in vectors.
#[inline(always)]
pub(crate) fn with_wide_vectors<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has the feature.
        return unsafe { with_avx2(work) };
    }
    work()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_alignment_and_length_copies_its_bytes_and_no_others() {
        let source: Vec<u8> = (0..1100).map(|index| (index % 251) as u8 + 1).collect();
        for (start, len) in (0..17).flat_map(|start| (1015..1050).map(move |len| (start, len))) {
            let (mut target, mut expected) = (vec![0; 1100], vec![0; 1100]);
            bulk_copy(&mut target[start..start + len], &source[3..3 + len]);
            expected[start..start + len].copy_from_slice(&source[3..3 + len]);
            assert_eq!(target, expected);
        }
    }
}
