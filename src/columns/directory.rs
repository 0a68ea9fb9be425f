//! Finds the piece of a table that holds a row, mostly without a search.

/// `locate` in `kernels/arrow/table.h` reads the same fields.
pub(super) struct Directory {
    /// The first row of each piece.
    pub starts: Vec<u32>,
    /// The piece of every `1 << shift`th row.
    pub entries: Vec<u32>,
    pub shift: u32,
}

impl Directory {
    /// For pieces of these lengths.
    pub fn new(lengths: impl Iterator<Item = usize>) -> Self {
        let (mut starts, mut rows) = (Vec::new(), 0);
        for length in lengths {
            starts.push(rows as u32);
            rows += length;
        }
        let shift = (rows / (8 * starts.len().max(1))).max(1).ilog2();
        let piece_of = |entry: usize| {
            let begun = starts.partition_point(|start| *start as usize <= entry << shift);
            begun.saturating_sub(1) as u32
        };
        Self {
            entries: (0..(rows >> shift) + 2).map(piece_of).collect(),
            starts,
            shift,
        }
    }

    /// The piece, and the row within it.
    pub fn locate(&self, row: u32) -> (usize, usize) {
        let entry = (row >> self.shift) as usize;
        let (first, last) = (
            self.entries[entry] as usize,
            self.entries[entry + 1] as usize,
        );
        let piece = first + self.starts[first + 1..last + 1].partition_point(|start| *start <= row);
        (piece, (row - self.starts[piece]) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_found_among_uneven_pieces() {
        let lengths = [1, 5000, 0, 1, 1, 1, 64, 0, 3000, 1];
        let directory = Directory::new(lengths.into_iter());
        let pieces = lengths.into_iter().enumerate();
        let places = pieces.flat_map(|(piece, length)| (0..length).map(move |row| (piece, row)));
        for (row, place) in (0..).zip(places) {
            assert_eq!(directory.locate(row), place);
        }
    }
}
