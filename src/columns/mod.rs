//! Arrow columns on the host.

mod unshared;

pub use unshared::{unshared, unshared_column};
