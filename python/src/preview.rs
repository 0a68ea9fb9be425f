//! A result as text for a person: its first rows, or all of a plan.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::error::Result;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches;
use datafusion_gpu_sort::table::Table;

const MAX_ROWS: usize = 10;
const MAX_COLUMNS: usize = 8;
const MAX_CELL_CHARS: usize = 32;

/// The shape, the first rows below their names and types, and any columns that did not fit.
pub fn first_rows(table: &Table) -> Result<String> {
    let (rows, fields) = (table.num_rows(), table.schema().fields());
    let mut text = format!("rows: {rows}, columns: {}", fields.len());
    let column = |at: usize| -> (String, ArrayRef) {
        let field = &fields[at];
        let heading = [field.name().clone(), field.data_type().to_string()];
        let mut cells = Vec::from_iter(cells(table, at, MAX_ROWS).iter().map(|it| shortened(it)));
        cells.extend((rows > MAX_ROWS).then(|| "…".into()));
        let heading = heading.map(|line| shortened(&line)).join("\n");
        (heading, Arc::new(StringArray::from(cells)))
    };
    let columns = (0..fields.len().min(MAX_COLUMNS)).map(column);
    if !fields.is_empty() {
        let grid = pretty_format_batches(&[RecordBatch::try_from_iter(columns)?])?;
        text += &format!("\n{grid}");
    }
    let others = fields.iter().skip(MAX_COLUMNS);
    let others = Vec::from_iter(others.map(|it| format!("{}: {}", it.name(), it.data_type())));
    if !others.is_empty() {
        text += &format!("\nNot shown: {}", others.join(", "));
    }
    Ok(text)
}

/// Each plan of an `EXPLAIN`, below its kind.
pub fn plans(table: &Table) -> String {
    let (kinds, plans) = (cells(table, 0, usize::MAX), cells(table, 1, usize::MAX));
    let sections = kinds.iter().zip(plans);
    let sections = sections.map(|(kind, plan)| format!("{kind}:\n{}", plan.trim_end()));
    Vec::from_iter(sections).join("\n\n")
}

fn cells(table: &Table, column: usize, max_rows: usize) -> Vec<String> {
    let options = FormatOptions::new().with_null("null");
    let rows = table.batches().iter().flat_map(|batch| {
        let array = batch.column(column);
        (0..batch.num_rows()).map(move |row| (array, row))
    });
    let cell = |(array, row): (&ArrayRef, usize)| {
        let text = ArrayFormatter::try_new(array, &options)
            .and_then(|formatter| formatter.value(row).try_to_string());
        // A date out of range, say, should not hide the other values.
        text.unwrap_or_else(|_| "?".into())
    };
    rows.take(max_rows).map(cell).collect()
}

/// On one line, and with no control characters for a terminal to obey.
fn shortened(text: &str) -> String {
    let mut chars = text.chars().flat_map(|letter| match letter.is_control() {
        true => Vec::from_iter(letter.escape_default()),
        false => vec![letter],
    });
    let start = String::from_iter(chars.by_ref().take(MAX_CELL_CHARS));
    start + chars.next().map_or("", |_| "…")
}
