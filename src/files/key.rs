//! Sort keys, as a command line gives them: `a,b:desc`.

use std::str::FromStr;

use datafusion::common::{DataFusionError, Result};
use datafusion::logical_expr::{SortExpr, ident};

/// A column to sort by. It parses from a name that may end in `:asc` or `:desc`, with nulls last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    /// The column's name, exactly.
    pub name: String,
    /// Whether the largest value comes first.
    pub descending: bool,
    /// Whether nulls come before all values.
    pub nulls_first: bool,
}

impl FromStr for Key {
    type Err = DataFusionError;

    fn from_str(text: &str) -> Result<Self> {
        let (name, descending) = match text.rsplit_once(':') {
            Some((name, order)) if order.eq_ignore_ascii_case("desc") => (name, true),
            Some((name, order)) if order.eq_ignore_ascii_case("asc") => (name, false),
            _ => (text, false),
        };
        Ok(Self {
            name: name.into(),
            descending,
            nulls_first: false,
        })
    }
}

impl Key {
    pub(crate) fn to_sort(&self) -> SortExpr {
        ident(&self.name).sort(!self.descending, self.nulls_first)
    }
}
