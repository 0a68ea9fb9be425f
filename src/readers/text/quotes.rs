//! Finds what Arrow's CSV parser would pass over: stray quotes, and blank lines that may be rows.

use datafusion::common::{Result, exec_err};
use datafusion::config::CsvOptions;

#[derive(Clone, Copy, PartialEq)]
enum Position {
    LineStart,
    ValueStart,
    Unquoted,
    Quoted,
    AfterQuote,
}

/// Follows the text of a file from the start of a line.
pub struct Quotes {
    quote: u8,
    delimiter: u8,
    has_one_column: bool,
    starts_file: bool,
    position: Position,
    follows_blank_line: bool,
}

impl Quotes {
    /// `None` for a dialect in which quotes or lines have other rules.
    pub fn new(options: &CsvOptions, columns: usize, starts_file: bool) -> Option<Self> {
        let unusual = options.escape.or(options.comment).or(options.terminator);
        unusual.is_none().then_some(Self {
            quote: options.quote,
            delimiter: options.delimiter,
            has_one_column: columns == 1,
            starts_file,
            position: Position::LineStart,
            follows_blank_line: false,
        })
    }

    /// Takes whole lines.
    pub fn check(&mut self, mut lines: &[u8]) -> Result<()> {
        use Position::{AfterQuote, LineStart, Quoted, Unquoted, ValueStart};
        if std::mem::take(&mut self.starts_file) {
            lines = lines.strip_prefix("\u{feff}".as_bytes()).unwrap_or(lines);
            lines = &lines[lines
                .iter()
                .take_while(|byte| b"\r\n".contains(byte))
                .count()..];
        }
        if !self.has_one_column && !lines.contains(&self.quote) {
            return Ok(());
        }
        for &byte in lines {
            self.position = match self.position {
                Quoted if byte == self.quote => AfterQuote,
                Quoted => Quoted,
                LineStart if byte == b'\r' => LineStart,
                LineStart if byte == b'\n' => {
                    self.follows_blank_line = self.has_one_column;
                    LineStart
                }
                LineStart if self.follows_blank_line => {
                    return exec_err!(
                        "it has one column and blank lines, which may be nulls. Write a null as \
                         \"\", or declare the column in CREATE EXTERNAL TABLE to skip those lines"
                    );
                }
                _ if byte == b'\n' => LineStart,
                _ if byte == b'\r' || byte == self.delimiter => ValueStart,
                Unquoted => Unquoted,
                _ if byte == self.quote => Quoted,
                AfterQuote => {
                    return exec_err!(
                        "a quoted value goes on after its closing quote. If its quotes are plain \
                         text, use CREATE EXTERNAL TABLE with OPTIONS (quote '`')"
                    );
                }
                LineStart | ValueStart => Unquoted,
            };
        }
        Ok(())
    }
}
