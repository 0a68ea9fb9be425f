//! Numbers the values that stay on the host, so that the device can refer to them by a code.

use std::collections::HashMap;

use arrow::array::{ArrayData, ArrayRef, make_array};

/// Arrays that are numbered end to end.
#[derive(Default)]
pub(in crate::columns) struct Sources {
    arrays: Vec<ArrayData>,
    first_codes: Vec<usize>,
    codes: usize,
    /// Where each sequence of dictionaries starts in `arrays`, by their addresses.
    starts: HashMap<Vec<usize>, usize>,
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
        let addresses = Vec::from_iter(dictionaries.iter().map(address));
        let are_at = |start: &&usize| {
            self.arrays[**start..]
                .iter()
                .zip(dictionaries)
                .all(|(a, b)| a.ptr_eq(b))
        };
        if let Some(&start) = self.starts.get(&addresses).filter(are_at) {
            return self.first_codes[start];
        }
        if self.arrays.ends_with(dictionaries) {
            // They are an equal copy, which the next batch is likely to have too.
            let start = self.arrays.len() - dictionaries.len();
            self.arrays[start..].clone_from_slice(dictionaries);
        } else {
            self.append(dictionaries);
        }
        let start = self.arrays.len() - dictionaries.len();
        self.starts.insert(addresses, start);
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

/// That of the array's first buffer, at any depth.
fn address(array: &ArrayData) -> usize {
    let own = array.buffers().first().map(|buffer| buffer.as_ptr().addr());
    own.or_else(|| array.child_data().first().map(address))
        .unwrap_or(0)
}
