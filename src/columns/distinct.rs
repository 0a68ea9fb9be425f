//! Numbers the distinct items of a sequence.

use std::collections::HashMap;
use std::hash::Hash;

/// The distinct items in order of appearance, and each item's place among them.
pub(super) fn distinct<T: Copy + Eq + Hash>(
    items: impl Iterator<Item = Option<T>>,
) -> (Vec<T>, Vec<Option<usize>>) {
    let mut unique = Distinct::default();
    let places = items.map(|item| Some(unique.place_of(item?))).collect();
    (unique.items, places)
}

pub(super) struct Distinct<T> {
    pub items: Vec<T>,
    /// There is a lookup for each row, and the standard hash would cost more than gathering it.
    places: HashMap<T, usize, foldhash::fast::RandomState>,
}

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            places: HashMap::default(),
        }
    }
}

impl<T: Copy + Eq + Hash> Distinct<T> {
    /// Adds the item if it is new.
    pub fn place_of(&mut self, item: T) -> usize {
        *self.places.entry(item).or_insert_with(|| {
            self.items.push(item);
            self.items.len() - 1
        })
    }
}
