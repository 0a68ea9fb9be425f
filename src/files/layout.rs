//! Hive folders, such as `year=2024`: those of the source, and those of the target.

use std::collections::BTreeSet;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::object_store::ObjectMeta;
use datafusion::object_store::path::Path;
use percent_encoding::percent_decode_str;

use crate::parquet::partitions::NULL_NAME;
use crate::readers::listing::{partition_folders, partition_names};

/// A column that is not in the files, with one value for each of them.
#[derive(Clone)]
pub struct FileConstant {
    pub field: Field,
    pub values: Vec<ScalarValue>,
}

impl FileConstant {
    pub fn new(name: &str, values: Vec<ScalarValue>) -> Self {
        let field = Field::new(name, values[0].data_type(), true);
        Self { field, values }
    }
}

pub enum Layout {
    /// The source's folders keep their exact names, since a catalog may list them.
    Kept {
        names: Vec<String>,
        directories: Vec<Path>,
        /// For each file, the place of its directory.
        places: Vec<u32>,
    },
    /// The source's folders become columns, and the target has folders for `by`, which may be empty.
    Changed {
        columns: Vec<FileConstant>,
        by: Vec<String>,
        had_folders: bool,
    },
}

impl Layout {
    /// `schemas` are those of the `files`, whose folders count from `base`.
    pub fn new(
        base: &ListingTableUrl,
        files: &[ObjectMeta],
        schemas: &[Schema],
        partition_by: Option<&[String]>,
    ) -> Result<Self> {
        let names = Vec::from_iter(
            partition_names(base, files)?
                .iter()
                .map(|name| unescaped(name)),
        );
        let folders = Vec::from_iter(files.iter().map(|file| partition_folders(base, file)));
        if !names.is_empty() && partition_by.is_none_or(|by| by == names) {
            return Self::kept(names, &folders);
        }
        let mut columns = vec![];
        for (level, name) in names.iter().enumerate() {
            // Polars and DuckDB can store these columns in the files too.
            let is_stored = |schema: &Schema| schema.index_of(name).is_ok();
            let first_with = |stored| schemas.iter().position(|it| is_stored(it) == stored);
            match [true, false].map(first_with) {
                [None, _] => {
                    let texts = Vec::from_iter(folders.iter().map(|folders| folders[level].1));
                    columns.push(FileConstant::new(name, typed_values(name, &texts)?));
                }
                [Some(_), None] => {}
                [Some(with), Some(without)] => {
                    let [with, without] = [with, without].map(|file| &files[file].location);
                    return plan_err!(
                        "the partition column '{name}' is stored in /{with}, and not in /{without}"
                    );
                }
            }
        }
        let by = partition_by.unwrap_or_default().to_vec();
        Ok(Self::Changed {
            columns,
            by,
            had_folders: !names.is_empty(),
        })
    }

    fn kept(names: Vec<String>, folders: &[Vec<(&str, &str)>]) -> Result<Self> {
        let of_files: Vec<_> = folders
            .iter()
            .map(|it| directory(it))
            .collect::<Result<_>>()?;
        let directories = Vec::from_iter(BTreeSet::from_iter(of_files.clone()));
        let place = |own| directories.partition_point(|other| other < own) as u32;
        let places = of_files.iter().map(place).collect();
        Ok(Self::Kept {
            names,
            directories,
            places,
        })
    }

    pub fn changes(&self) -> bool {
        matches!(self, Self::Changed { by, had_folders, .. } if *had_folders || !by.is_empty())
    }

    /// The columns that have one value in each of the target's files.
    pub fn partition_names(&self) -> &[String] {
        match self {
            Self::Kept { names, .. } | Self::Changed { by: names, .. } => names,
        }
    }
}

/// The name or the value in a folder's name.
pub fn unescaped(escaped: &str) -> String {
    let name = percent_decode_str(escaped).decode_utf8();
    name.map_or(escaped.into(), Into::into)
}

fn directory(folders: &[(&str, &str)]) -> Result<Path> {
    let levels = Vec::from_iter(
        folders
            .iter()
            .map(|(name, value)| format!("{name}={value}")),
    );
    Ok(Path::parse(levels.join("/"))?)
}

/// Integers or dates if every folder's value is written as one, and otherwise text.
fn typed_values(name: &str, escaped: &[&str]) -> Result<Vec<ScalarValue>> {
    let mut texts = vec![];
    for &value in escaped {
        let Ok(text) = percent_decode_str(value).decode_utf8() else {
            return plan_err!("the value of the folder '{name}={value}' is not UTF-8");
        };
        texts.push(ScalarValue::Utf8((text != NULL_NAME).then(|| text.into())));
    }
    let all_as = |data_type| {
        let exactly = |text: &ScalarValue| {
            let value = text.cast_to(&data_type).ok()?;
            (value.cast_to(&DataType::Utf8).ok()? == *text).then_some(value)
        };
        texts.iter().map(exactly).collect::<Option<Vec<_>>>()
    };
    let typed = [DataType::Int64, DataType::Date32]
        .into_iter()
        .find_map(all_as);
    Ok(typed.unwrap_or(texts))
}
