//! One key of a sort.

use arrow::compute::SortOptions;

/// One key of a sort.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SortKey {
    /// The key's column in the sort's schema.
    pub column: usize,
    /// Its direction, and where its nulls go.
    pub options: SortOptions,
}
