//! CSV: finds the delimiter, the types, and whether any value has a line break.

use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, RecordBatch};
use arrow::csv::ReaderBuilder;
use arrow::csv::reader::{Decoder, Format};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use bytes::Bytes;
use csv_nose::{Quote, Sniffer};
use datafusion::common::{DataFusionError, Result, exec_err};
use datafusion::config::CsvOptions;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::object_store::ObjectMeta;
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::blocks::{self, check_encoding};
use super::quotes::Quotes;
use super::values::Values;
use crate::plan::Plan;
use crate::readers::reader::{Files, Reader, in_file};

const DELIMITERS: [u8; 4] = *b",;\t|";
const SNIFFED_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub struct CsvReader {
    options: CsvOptions,
    /// The user's, or else that of the first file that was read.
    delimiter: OnceLock<u8>,
    /// Files in which every line is a row. Only those can be split among threads.
    splittable: Mutex<Vec<ObjectMeta>>,
}

impl CsvReader {
    pub fn new(options: CsvOptions, has_delimiter: bool) -> Self {
        Self {
            delimiter: match has_delimiter {
                true => options.delimiter.into(),
                false => OnceLock::new(),
            },
            options,
            splittable: Mutex::default(),
        }
    }

    fn options(&self) -> CsvOptions {
        let mut options = self.options.clone();
        options.delimiter = *self.delimiter.get().unwrap_or(&options.delimiter);
        options
    }

    /// The start of `file`, from which it also learns the delimiter.
    async fn first_block(&self, files: Files<'_>, file: &ObjectMeta) -> Result<Bytes> {
        let mut blocks = blocks::of(files, file, self.options.compression.into())?;
        let block = blocks.try_next().await?.unwrap_or_default();
        check_encoding(&block)?;
        if !block.trim_ascii().is_empty() {
            self.delimiter.get_or_init(|| sniff(&block, &self.options));
        }
        Ok(block)
    }

    async fn survey(&self, files: Files<'_>, file: &ObjectMeta) -> Result<(Schema, Findings)> {
        let start = self.first_block(files, file).await?;
        let has_header = files.session.config_options().catalog.has_header;
        let has_header = self.options.has_header.unwrap_or(has_header);
        let format = arrow_format(&self.options()).with_header(has_header);
        let (names, _) = format.infer_schema(&start[..], Some(0))?;
        if names.fields().is_empty() {
            return Ok((names, Findings::default()));
        }
        let (options, columns) = (self.options(), names.fields().len());
        let as_text = names
            .fields()
            .iter()
            .map(|name| Field::new(name.name(), DataType::Utf8, true));
        let as_text = Arc::new(Schema::new(Vec::from_iter(as_text)));
        let survey = move |starts_file: bool| {
            let format = format.clone().with_header(has_header && starts_file);
            Survey::new(
                ReaderBuilder::new(as_text.clone()).with_format(format),
                Quotes::new(&options, columns, starts_file),
            )
        };
        let blocks = || blocks::of(files, file, self.options.compression.into());

        // Blocks are surveyed in parallel, which is right unless a value has a line break. The
        // block that has the first such value does start at a row, so it reports the break.
        let of_block = survey.clone();
        let mut each = blocks::survey_each(files, blocks()?, move |number, block| {
            let mut survey = of_block(number == 0);
            survey.read(&block)?;
            survey.finish()
        });
        let mut all = Findings::default();
        while let Ok(found) = each.try_next().await {
            match found {
                Some(found) if found.has_line_breaks => break,
                Some(found) => all.add(&found),
                None => return Ok((names, all)),
            }
        }
        // Survey the file again from its start on one thread, which also gives an error its true
        // line.
        drop(each);
        let (mut whole, mut blocks) = (survey(true), blocks()?);
        while let Some(block) = blocks.try_next().await? {
            whole.read(&block)?;
        }
        Ok((names, whole.finish()?))
    }
}

#[async_trait]
impl Reader for CsvReader {
    fn builtin(&self) -> Arc<dyn FileFormat> {
        Arc::new(CsvFormat::default().with_options(self.options()))
    }

    async fn schema(&self, files: Files<'_>) -> Result<SchemaRef> {
        // These ask for DataFusion's own guess.
        if self.options.schema_infer_max_rec.is_some() || self.options.null_regex.is_some() {
            self.learn_dialect(files).await?;
            return self
                .builtin()
                .infer_schema(files.session, files.store, files.all)
                .await;
        }
        let (mut names, mut all) = (Vec::new(), Findings::default());
        for file in files.all {
            let surveyed = self.survey(files, file).await;
            let (header, found) = surveyed.map_err(|error| in_file(file, error))?;
            let header = Vec::from_iter(header.fields().iter().map(|field| field.name().clone()));
            if header.is_empty() {
                continue;
            }
            if header.iter().filter(|name| name.is_empty()).count() > 1 {
                return exec_err!(
                    "the first line of /{} leaves columns unnamed. It must name them all, with no \
                     title above it",
                    file.location
                );
            }
            let is_prefix = header.iter().zip(&names).all(|(new, old)| new == old);
            let may_be_short = self.options.truncated_rows == Some(true) || names.is_empty();
            if !is_prefix || (header.len() != names.len() && !may_be_short) {
                let first = &files.all[0].location;
                return exec_err!(
                    "/{} has the columns {header:?}, and /{first} {names:?}",
                    file.location
                );
            }
            names.extend(header.into_iter().skip(names.len()));
            self.splittable
                .lock()
                .extend((!found.has_line_breaks).then(|| file.clone()));
            all.add(&found);
        }
        all.columns.resize(names.len(), Values::None);
        let fields = names.iter().zip(all.columns);
        let fields = fields.map(|(name, values)| Field::new(name, values.data_type(), true));
        Ok(Arc::new(Schema::new(Vec::from_iter(fields))))
    }

    async fn learn_dialect(&self, files: Files<'_>) -> Result<()> {
        for file in files.all {
            if self.delimiter.get().is_none() {
                (self.first_block(files, file).await).map_err(|error| in_file(file, error))?;
            }
        }
        Ok(())
    }

    async fn scan(&self, files: Files<'_>, config: FileScanConfig) -> Result<Plan> {
        self.learn_dialect(files).await?;
        let is_splittable = {
            let known = self.splittable.lock();
            let place = |file: &ObjectMeta| {
                known.binary_search_by(|known| known.location.cmp(&file.location))
            };
            (files.all.iter()).all(|file| place(file).is_ok_and(|at| known[at] == *file))
        };
        let mut options = self.options();
        if !is_splittable {
            options.newlines_in_values.get_or_insert(true);
        }
        CsvFormat::default()
            .with_options(options)
            .create_physical_plan(files.session, config)
            .await
    }
}

/// The delimiter of the text that starts with `block`. It must be one that the first line has.
fn sniff(block: &[u8], options: &CsvOptions) -> u8 {
    let sample = &block[..block.len().min(SNIFFED_BYTES)];
    let splits_first_line = |&delimiter: &u8| {
        let format = arrow_format(options).with_delimiter(delimiter);
        format
            .infer_schema(sample, Some(0))
            .is_ok_and(|(line, _)| line.fields().len() > 1)
    };
    let possible = Vec::from_iter(DELIMITERS.into_iter().filter(splits_first_line));
    let sniffed = || {
        let found = Sniffer::new()
            .quote(Quote::Some(options.quote))
            .sniff_bytes(sample)
            .ok()?;
        Some(found.dialect.delimiter).filter(|delimiter| possible.contains(delimiter))
    };
    let splits_evenly = |&delimiter: &u8| {
        let lines = sample.iter().rposition(|&byte| byte == b'\n');
        let format = arrow_format(options).with_delimiter(delimiter);
        let lines = &sample[..lines.unwrap_or(sample.len())];
        format.infer_schema(lines, Some(20)).is_ok()
    };
    match possible[..] {
        [] => options.delimiter,
        // One column, whose name has such a character.
        [only]
            if !sample
                .iter()
                .skip_while(|&&byte| byte != b'\n')
                .any(|&byte| byte == only)
                && !splits_evenly(&only) =>
        {
            options.delimiter
        }
        [only] => only,
        // Where the comma is the decimal mark, both split every line evenly. Then the header
        // decides: a comma inside a name is followed by a space.
        [b',', b';'] if splits_evenly(&b',') && splits_evenly(&b';') => {
            let names = sample
                .split(|&byte| byte == b'\n')
                .next()
                .unwrap_or_default();
            let mut after_commas = names.split(|&byte| byte == b',').skip(1);
            match after_commas.all(|rest| rest.starts_with(b" ")) {
                true => b';',
                false => b',',
            }
        }
        _ => sniffed().unwrap_or(options.delimiter),
    }
}

fn arrow_format(options: &CsvOptions) -> Format {
    let format = Format::default()
        .with_delimiter(options.delimiter)
        .with_quote(options.quote)
        .with_truncated_rows(options.truncated_rows.unwrap_or(false));
    type Setter = fn(Format, u8) -> Format;
    let optional: [(_, Setter); 3] = [
        (options.escape, Format::with_escape),
        (options.comment, Format::with_comment),
        (options.terminator, Format::with_terminator),
    ];
    optional
        .into_iter()
        .fold(format, |format, (byte, with)| match byte {
            Some(byte) => with(format, byte),
            None => format,
        })
}

#[derive(Default)]
struct Findings {
    columns: Vec<Values>,
    has_line_breaks: bool,
}

impl Findings {
    fn of(rows: &RecordBatch) -> Self {
        let columns = rows
            .columns()
            .iter()
            .map(|column| column.as_string::<i32>());
        Self {
            has_line_breaks: columns
                .clone()
                .any(|column| column.value_data().contains(&b'\n')),
            columns: columns
                .map(|column| Values::of(column.iter().flatten()))
                .collect(),
        }
    }

    fn add(&mut self, other: &Self) {
        self.columns
            .resize(self.columns.len().max(other.columns.len()), Values::None);
        for (values, more) in self.columns.iter_mut().zip(&other.columns) {
            *values = values.and(*more);
        }
        self.has_line_breaks |= other.has_line_breaks;
    }
}

/// Reads every field as text, with the parser that the scan will use.
struct Survey {
    decoder: Decoder,
    quotes: Option<Quotes>,
    found: Findings,
}

impl Survey {
    fn new(reader: ReaderBuilder, quotes: Option<Quotes>) -> Self {
        Self {
            quotes,
            decoder: reader.build_decoder(),
            found: Findings::default(),
        }
    }

    fn read(&mut self, mut block: &[u8]) -> Result<()> {
        check_encoding(block)?;
        if let Some(quotes) = &mut self.quotes {
            quotes.check(block)?;
        }
        while !block.is_empty() {
            block = &block[self.decoder.decode(block).map_err(uneven_rows)?..];
            if self.decoder.capacity() == 0 {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if let Some(rows) = self.decoder.flush()? {
            self.found.add(&Findings::of(&rows));
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Findings> {
        self.read(b"\n")?;
        // After a line break, only an open quote can have left a row unfinished.
        let room = self.decoder.capacity();
        if self.decoder.decode(&[]).is_err() || self.decoder.capacity() < room {
            return exec_err!("a quote is opened and never closed");
        }
        self.flush()?;
        Ok(self.found)
    }
}

fn uneven_rows(error: arrow::error::ArrowError) -> DataFusionError {
    DataFusionError::from(error).context(
        "its rows differ in length. The first line must name the columns, with no title above it, \
         a value that holds the delimiter must be in quotes, and no line may be only spaces",
    )
}
