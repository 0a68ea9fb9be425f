//! Runs statements that nobody types: those of `-c`, of files and of standard input.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::mem::take;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use datafusion_cli::command::Command;
use datafusion_cli::object_storage::is_stdin_location;

use crate::print::{Printer, is_broken_pipe};

pub struct Script {
    pub printer: Printer,
    /// The files that `\i` is running.
    included: Vec<String>,
    /// Whether a statement of a file has failed.
    pub has_failed: bool,
}

impl Script {
    pub fn new(printer: Printer) -> Self {
        Self {
            printer,
            included: vec![],
            has_failed: false,
        }
    }

    /// Reports each statement that fails, and goes on, as `datafusion-cli` does.
    pub async fn run_file(&mut self, path: &str) -> Result<()> {
        let unreadable = |error| exec_datafusion_err!("cannot read {path}: {error}");
        let file: Box<dyn io::Read> = match is_stdin_location(path) {
            // A socket, which some callers make standard input, cannot be opened by name.
            true => Box::new(io::stdin()),
            false => Box::new(File::open(path).map_err(unreadable)?),
        };
        let mut sql = String::new();
        for line in BufReader::new(file).lines() {
            let line = line.map_err(unreadable)?;
            let outcome = match line.trim_start().strip_prefix('\\') {
                Some(command) if last_token(&sql) == Some(Token::EOF) => {
                    let words = Vec::from_iter(command.split_whitespace()).join(" ");
                    match words.parse() {
                        Ok(Command::Quit) => return Ok(()),
                        Ok(command) => self.run_command(command).await,
                        Err(()) => Err(exec_datafusion_err!("\\{words} is not a command")),
                    }
                }
                _ if sql.is_empty() && line.starts_with("#!") => continue,
                _ => {
                    sql.extend([&line, "\n"]);
                    if !line.contains(';') || last_token(&sql) != Some(Token::SemiColon) {
                        continue;
                    }
                    self.printer.run(take(&mut sql)).await
                }
            };
            self.report(outcome)?;
        }
        let outcome = self.printer.run(sql).await;
        self.report(outcome)
    }

    /// `datafusion-cli` would confirm a setting on standard output, and hide a file's failures.
    async fn run_command(&mut self, command: Command) -> Result<()> {
        let options = &mut self.printer.options;
        match command {
            Command::Include(Some(path)) if self.included.contains(&path) => {
                return exec_err!("{path} includes itself");
            }
            Command::Include(Some(path)) => {
                self.included.push(path.clone());
                let outcome = Box::pin(self.run_file(&path)).await;
                self.included.pop();
                outcome?;
            }
            Command::QuietMode(Some(quiet)) => options.quiet = quiet,
            Command::ObjectStoreProfileMode(Some(mode)) => {
                let stores = &options.instrumented_registry;
                stores.set_instrument_mode(mode.parse()?);
            }
            Command::OutputFormat(setting) => {
                let format = setting.as_deref().and_then(|it| it.strip_prefix("format "));
                let format = format.and_then(|format| format.parse().ok());
                options.format = format.ok_or_else(|| {
                    exec_datafusion_err!("\\pset takes `format`, then a value of --format")
                })?;
            }
            other => self.printer.run_command(other).await?,
        }
        Ok(())
    }

    fn report(&mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if !is_broken_pipe(&error) => {
                eprintln!("Error: {error}");
                self.has_failed = true;
                Ok(())
            }
            other => other,
        }
    }
}

/// Comments aside. `EOF` if there is none, and `None` within a string or a comment.
fn last_token(sql: &str) -> Option<Token> {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize().ok()?;
    let is_code = |token: &Token| !matches!(token, Token::Whitespace(_));
    Some(tokens.into_iter().rfind(is_code).unwrap_or(Token::EOF))
}
