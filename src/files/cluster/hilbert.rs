//! The position of a point along a Hilbert curve, by Skilling's method ("Programming the Hilbert
//! curve", 2004).

/// The curve passes through every point whose coordinates have `bits` bits, one step at a time.
pub fn position(point: &mut [u32], bits: u32) -> u64 {
    // From the largest cube inwards, undo the reflections and rotations of the cube that has the point.
    for level in (1..bits).rev() {
        let lower = (1 << level) - 1;
        for axis in 0..point.len() {
            // A mask, since a branch on these bits cannot be predicted.
            let is_set = (point[axis] >> level & 1).wrapping_neg();
            let swapped = (point[0] ^ point[axis]) & lower & !is_set;
            point[0] ^= swapped | (lower & is_set);
            point[axis] ^= swapped;
        }
    }
    // The interleaved bits are now the position's Gray code.
    let mut code = 0;
    for level in (0..bits).rev() {
        for coordinate in &*point {
            code = code << 1 | u64::from(coordinate >> level & 1);
        }
    }
    [1, 2, 4, 8, 16, 32]
        .iter()
        .fold(code, |code, shift| code ^ code >> shift)
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_visits_every_point_once_and_moves_to_a_neighbour() {
        for (axes, bits) in [(2, 6), (3, 4), (4, 3)] {
            let point =
                |n: u32| Vec::from_iter((0..axes).map(|axis| (n >> (axis * bits)) % (1 << bits)));
            let points = (0..1 << (axes * bits)).map(point);
            let mut path =
                Vec::from_iter(points.map(|it| (super::position(&mut it.clone(), bits), it)));
            path.sort();
            for (step, [(_, from), (position, to)]) in (1..).zip(path.array_windows()) {
                assert_eq!(*position, step);
                assert_eq!(
                    from.iter()
                        .zip(to)
                        .map(|(a, b)| a.abs_diff(*b))
                        .sum::<u32>(),
                    1
                );
            }
        }
    }
}
