//! The query that reads and sorts the source, and what the writer needs to know of its columns.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, ScalarValue, config_err};
use datafusion::execution::FunctionRegistry;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, ident};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::prelude::{DataFrame, SessionContext};

use super::builder::FileSort;
use super::cluster;
use super::columns::SourceColumns;
use super::key::Key;
use super::layout::{FileConstant, Layout};
use super::memory::MemoryPlan;
use super::scan::SourceTable;
use crate::readers::range_index::RangeIndex;

/// The sorted rows have the source's columns, then those from its folder names, then ours.
pub struct Query {
    /// The first two groups, with their notes.
    pub columns: Schema,
    /// The columns that decide a row's folder.
    pub partition_by: Vec<String>,
    /// Those of the user's keys that vary within a folder.
    pub keys: Vec<Key>,
    /// The columns that the scan adds to those of the files.
    constants: Vec<FileConstant>,
    /// Ours: the place of each row's directory, if the layout is kept.
    directory: Option<String>,
    /// Ours: the position on the curve, if the keys are clustered.
    position: Option<String>,
    /// The columns that hold a pandas range index, each with the constants for its start and step.
    range_indexes: Vec<[String; 3]>,
}

impl Query {
    pub fn new(sort: &FileSort, source: &SourceColumns, layout: &Layout) -> Result<Self> {
        let mut constants = match layout {
            Layout::Changed { columns, .. } => columns.clone(),
            Layout::Kept { .. } => vec![],
        };
        let from_folders = constants.iter().map(|it| Arc::new(it.field.clone()));
        let columns = Schema::new(Vec::from_iter(
            source.schema.fields().iter().cloned().chain(from_folders),
        ));
        check_names(sort, &columns, layout)?;

        let (mut directory, mut partition_by) = (None, layout.partition_names().to_vec());
        let mut keys = sort.by.clone();
        keys.retain(|key| columns.index_of(&key.name).is_ok());
        if let Layout::Kept { places, .. } = layout {
            let name = directory.insert(unused_name("directory", &columns));
            constants.push(FileConstant::new(
                name,
                places.iter().map(|&it| it.into()).collect(),
            ));
            partition_by = vec![name.clone()];
        }
        keys.retain(|key| !partition_by.contains(&key.name));
        let range_indexes = add_range_indexes(&source.range_indexes, &columns, &mut constants);
        let is_clustered = sort.cluster && keys.len() > 1 && source.rows() > 0;
        let position = is_clustered.then(|| unused_name("position", &columns));
        Ok(Self {
            columns,
            partition_by,
            keys,
            constants,
            directory,
            position,
            range_indexes,
        })
    }

    /// The places of the columns that go into the files.
    pub fn stored_columns(&self) -> Vec<usize> {
        let is_stored =
            |&place: &usize| !self.partition_by.contains(self.columns.field(place).name());
        (0..self.columns.fields().len()).filter(is_stored).collect()
    }

    /// The columns of the sorted rows, apart from their layout of strings.
    pub fn output_schema(&self) -> Schema {
        let ours = [
            (&self.directory, DataType::UInt32),
            (&self.position, DataType::UInt64),
        ];
        let ours = ours
            .into_iter()
            .filter_map(|(name, of)| Some(Arc::new(Field::new(name.as_ref()?, of, true))));
        Schema::new(Vec::from_iter(
            self.columns.fields().iter().cloned().chain(ours),
        ))
    }

    /// Folder by folder, so that the writer has one file open at a time.
    fn order(&self) -> Vec<Key> {
        let ascending = |name: &String| Key {
            name: name.clone(),
            descending: false,
            nulls_first: false,
        };
        let within = self
            .position
            .as_ref()
            .map_or(self.keys.clone(), |name| vec![ascending(name)]);
        self.partition_by
            .iter()
            .map(ascending)
            .chain(within)
            .collect()
    }

    pub fn ordering(&self) -> Result<Option<LexOrdering>> {
        let schema = self.output_schema();
        let keys = self.order().into_iter().map(|key| {
            let column = Arc::new(Column::new_with_schema(&key.name, &schema)?);
            Ok(PhysicalSortExpr::new(
                column,
                SortOptions::new(key.descending, key.nulls_first),
            ))
        });
        Ok(LexOrdering::new(keys.collect::<Result<Vec<_>>>()?))
    }

    /// To cluster, this reads the keys once.
    pub async fn sorted(
        &self,
        mut table: SourceTable,
        ctx: &SessionContext,
        memory: &MemoryPlan,
    ) -> Result<DataFrame> {
        table.constants = self.constants.clone();
        let rows = table.rows;
        let row_in_file = ctx.udf("file_row_index")?.call(vec![]);
        let value = |name: &String| match self
            .range_indexes
            .iter()
            .find(|[column, ..]| column == name)
        {
            Some([_, start, step]) => coalesce(vec![
                ident(name),
                row_in_file.clone() * ident(step) + ident(start),
            ])
            .alias(name),
            None => ident(name),
        };
        let names = Vec::from_iter(
            self.columns
                .fields()
                .iter()
                .map(|it| it.name())
                .chain(&self.directory),
        );
        let mut frame = ctx
            .read_table(Arc::new(table))?
            .select(names.iter().map(|name| value(name)))?;
        if let Some(name) = &self.position {
            let position: Expr = cluster::position(frame.clone(), &self.keys, rows, memory).await?;
            frame = frame.select(names.into_iter().map(ident).chain([position.alias(name)]))?;
        }
        frame.sort(self.order().iter().map(Key::to_sort).collect())
    }
}

fn check_names(sort: &FileSort, columns: &Schema, layout: &Layout) -> Result<()> {
    let mut known = Vec::from_iter(columns.fields().iter().map(|it| it.name()));
    if let Layout::Kept { names, .. } = layout {
        known.extend(names);
    }
    let keys = Vec::from_iter(sort.by.iter().map(|key| &key.name));
    for (argument, names) in [
        ("by", keys),
        ("partition_by", layout.partition_names().iter().collect()),
    ] {
        let mut seen = HashSet::new();
        for name in names {
            if !known.contains(&name) {
                return config_err!(
                    "{argument} names {name:?}, and there is no such column among {known:?}{}",
                    hint(name)
                );
            }
            if !seen.insert(name) {
                return config_err!("{argument} names {name:?} twice");
            }
        }
    }
    Ok(())
}

fn hint(name: &str) -> &'static str {
    match name.contains([':', ' ', ',']) || name.starts_with('-') {
        true => r#". Write keys as --by a,b:desc, or in Python as by=["a", ("b", "descending")]"#,
        false if name.contains('.') => ". A field of a struct cannot be a key",
        false => "",
    }
}

fn add_range_indexes(
    of_files: &[Option<RangeIndex>],
    columns: &Schema,
    constants: &mut Vec<FileConstant>,
) -> Vec<[String; 3]> {
    let names = HashSet::<_>::from_iter(of_files.iter().flatten().map(|index| index.field.name()));
    let add = |(number, name): (usize, &String)| {
        let mut constant = |part: &str, value: fn(&RangeIndex) -> i64| {
            let in_file = |index: &Option<RangeIndex>| {
                index
                    .as_ref()
                    .filter(|it| it.field.name() == name)
                    .map(value)
            };
            let constant = unused_name(&format!("{part}{number}"), columns);
            constants.push(FileConstant::new(
                &constant,
                of_files
                    .iter()
                    .map(in_file)
                    .map(ScalarValue::Int64)
                    .collect(),
            ));
            constant
        };
        [
            name.clone(),
            constant("start", |it| it.start),
            constant("step", |it| it.step),
        ]
    };
    names.into_iter().enumerate().map(add).collect()
}

fn unused_name(wanted: &str, columns: &Schema) -> String {
    let mut name = wanted.to_string();
    while columns.index_of(&name).is_ok() {
        name.push('_');
    }
    name
}
