//! CSV and JSON: DataFusion's readers, with types that fit every row and not only the first.

mod blocks;
mod csv;
mod json;
mod quotes;
mod values;

pub use csv::CsvReader;
pub use json::JsonReader;
