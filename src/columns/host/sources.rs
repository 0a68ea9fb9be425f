//! Numbers the values that stay on the host, so that the device can refer to them by a code.

use arrow::array::{ArrayData, ArrayRef, make_array};

/// How far back a repeat is looked for. One that is missed only takes further codes.
const RECENT_ARRAYS: usize = 64;

/// Arrays that are numbered end to end.
#[derive(Default)]
pub(in crate::columns) struct Sources {
    arrays: Vec<ArrayData>,
    first_codes: Vec<usize>,
    codes: usize,
}

impl Sources {
    /// Appends `arrays`, and returns the code of their first value.
    pub fn append(&mut self, arrays: &[ArrayData]) -> usize {
        let first_code = self.codes;
        for array in arrays {
            self.first_codes.push(self.codes);
            self.codes += array.len();
            self.arrays.push(array.clone());
        }
        first_code
    }

    /// The same for dictionaries, which many batches repeat. Those keep the codes that they have.
    pub fn find_or_append(&mut self, dictionaries: &[ArrayData]) -> usize {
        if dictionaries.is_empty() {
            return 0;
        }
        let are_same =
            |known: &[ArrayData]| known.iter().zip(dictionaries).all(|(a, b)| a.ptr_eq(b));
        let windows = self.arrays.windows(dictionaries.len()).enumerate();
        if let Some((start, _)) =
            (windows.rev().take(RECENT_ARRAYS)).find(|(_, known)| are_same(known))
        {
            return self.first_codes[start];
        }
        if !self.arrays.ends_with(dictionaries) {
            return self.append(dictionaries);
        }
        // The next batch is likely to have this copy, which then needs no comparing.
        let start = self.arrays.len() - dictionaries.len();
        self.arrays[start..].clone_from_slice(dictionaries);
        self.first_codes[start]
    }

    pub fn arrays(&self) -> &[ArrayData] {
        &self.arrays
    }

    pub fn to_arrays(&self) -> Vec<ArrayRef> {
        self.arrays.iter().cloned().map(make_array).collect()
    }

    /// How many values there are.
    pub fn codes(&self) -> usize {
        self.codes
    }
}
