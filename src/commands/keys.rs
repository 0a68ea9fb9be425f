//! Sort keys as a command line gives them: `a,b:desc`.

use std::convert::Infallible;
use std::str::FromStr;

use datafusion::logical_expr::{SortExpr, ident};

/// A column's name, which may end in `:asc` or `:desc`. Nulls come last.
#[derive(Clone)]
pub struct Key {
    pub name: String,
    is_descending: bool,
}

impl FromStr for Key {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let (name, is_descending) = match text.rsplit_once(':') {
            Some((name, order)) if order.eq_ignore_ascii_case("desc") => (name, true),
            Some((name, order)) if order.eq_ignore_ascii_case("asc") => (name, false),
            _ => (text, false),
        };
        let name = name.into();
        Ok(Self {
            name,
            is_descending,
        })
    }
}

impl Key {
    pub fn to_sort(&self) -> SortExpr {
        ident(&self.name).sort(!self.is_descending, false)
    }
}
