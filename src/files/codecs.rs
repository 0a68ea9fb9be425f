//! How each column of the target is stored: with the codec and the Bloom filter that it had.

use std::collections::HashMap;

use datafusion::common::file_options::parquet_writer::parse_compression_string;
use datafusion::common::{Result, config_datafusion_err};
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterPropertiesBuilder;

use crate::parquet::footer::Footer;
use crate::parquet::format::WriteFormat;

/// A file does not record the level of its codec.
const DEFAULT_LEVELS: [(&str, &str); 4] = [
    ("zstd", "zstd(3)"),
    ("gzip", "gzip(6)"),
    ("brotli", "brotli(6)"),
    ("none", "uncompressed"),
];

pub fn parse(name: &str) -> Result<Compression> {
    let with_level = DEFAULT_LEVELS
        .iter()
        .find(|(codec, _)| codec.eq_ignore_ascii_case(name));
    parse_compression_string(with_level.map_or(name, |(_, with_level)| with_level)).map_err(|_| {
        config_datafusion_err!(
            "compression takes snappy, zstd, gzip, brotli, lz4_raw or none, or a level as in zstd(9), not '{name}'"
        )
    })
}

#[derive(Default)]
struct Usage {
    /// The values that each codec holds.
    codecs: Vec<(Compression, i64)>,
    has_bloom_filter: bool,
}

impl Usage {
    fn add(&mut self, codec: Compression, values: i64) {
        match self.codecs.iter_mut().find(|(known, _)| *known == codec) {
            Some((_, total)) => *total += values,
            None => self.codecs.push((codec, values)),
        }
    }

    fn main_codec(&self) -> Result<Option<Compression>> {
        let main = self.codecs.iter().max_by_key(|(_, values)| values);
        let name = main.map(|(codec, _)| codec.to_string());
        name.map(|name| parse(name.split('(').next().unwrap_or_default()))
            .transpose()
    }
}

/// `properties`, where each column has the `chosen` codec or else that of most of its values.
pub fn as_in_source(
    mut properties: WriterPropertiesBuilder,
    format: &WriteFormat,
    footers: &[Footer],
    chosen: Option<Compression>,
) -> Result<WriterPropertiesBuilder> {
    let (mut columns, mut all) = (HashMap::<&str, Usage>::new(), Usage::default());
    let groups = footers.iter().flat_map(|footer| footer.row_groups());
    for chunk in groups.flat_map(|group| group.columns()) {
        let usage = columns.entry(&chunk.column_path().parts()[0]).or_default();
        usage.add(chunk.compression(), chunk.num_values());
        usage.has_bloom_filter |= chunk.bloom_filter_offset().is_some();
        all.add(chunk.compression(), chunk.num_values());
    }
    for leaf in format.stored.columns() {
        let usage = columns.get(leaf.path().parts()[0].as_str()).unwrap_or(&all);
        if let Some(codec) = chosen.or(usage.main_codec()?) {
            properties = properties.set_column_compression(leaf.path().clone(), codec);
        }
        if usage.has_bloom_filter {
            properties = properties.set_column_bloom_filter_enabled(leaf.path().clone(), true);
        }
    }
    Ok(properties)
}
