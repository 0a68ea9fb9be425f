//! The columns of the source with all that must survive, or an error that names what cannot.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, plan_err};
use datafusion::object_store::ObjectMeta;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::basic::{LogicalType, Type};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::schema::types::TypePtr;

use crate::columns::{children, holds_type};
use crate::parquet::fields::{leaf_range, map_columns, map_leaves};
use crate::parquet::footer::{arrow_schema, row_count};
use crate::parquet::notes::{self, CategoryNote, POLARS_ENUM};
use crate::readers::parquet::unify::{self, Metadata};
use crate::readers::parquet::{DECLARED_ORDERED, ParquetReader, Survey};
use crate::readers::range_index::{RangeIndex, drop_foreign_range};
use crate::readers::reader::Files;

pub struct SourceColumns {
    pub survey: Survey,
    /// Unified and with notes, and with strings as the files declare them.
    pub schema: Schema,
    /// For each file, a pandas index whose labels become one of the columns.
    pub range_indexes: Vec<Option<RangeIndex>>,
}

impl SourceColumns {
    pub async fn read(reader: &ParquetReader, files: Files<'_>) -> Result<Self> {
        let mut survey = reader.survey_table(files).await?;
        let range_indexes = take_range_indexes(&mut survey);
        let marked = Schema::new(unify::columns(files.all, &survey.schemas, Metadata::Whole)?);
        if marked.fields().is_empty() {
            return plan_err!("/{} has no columns", files.all[0].location);
        }
        let schema = survey.with_categories(&marked)?;
        for (marked, column) in marked.fields().iter().zip(schema.fields()) {
            check_category_order(marked, column, &survey, files)?;
            check_time_range(column, &survey, files)?;
        }
        for (file, footer) in files.all.iter().zip(&survey.footers) {
            check_annotations(file, footer)?;
        }
        let schema = map_columns(&schema, |column| with_int96_noted(column, &survey))?;
        Ok(Self {
            survey,
            schema,
            range_indexes,
        })
    }

    pub fn rows(&self) -> usize {
        let footers = self.survey.footers.iter();
        footers.map(|footer| row_count(footer) as usize).sum()
    }
}

/// An unnamed range of one file among several labels nothing that a reader of them all would see,
/// unless other files store that index.
fn take_range_indexes(survey: &mut Survey) -> Vec<Option<RangeIndex>> {
    let is_alone = survey.schemas.len() == 1;
    let stored = survey
        .schemas
        .iter()
        .flat_map(|schema| schema.fields().iter().map(|it| it.name().clone()));
    let stored = HashSet::<_>::from_iter(stored);
    let is_wanted = |index: &RangeIndex| {
        index.is_named || (is_alone && !index.is_default()) || stored.contains(index.field.name())
    };
    let files = survey.schemas.iter_mut().zip(&survey.footers);
    Vec::from_iter(files.map(|(schema, footer)| {
        drop_foreign_range(&mut schema.metadata, Some(row_count(footer)));
        let index = RangeIndex::take_if(schema, is_wanted)?;
        *schema = index.appended_to(schema);
        Some(index)
    }))
}

fn check_category_order(
    marked: &Field,
    column: &Field,
    survey: &Survey,
    files: Files<'_>,
) -> Result<()> {
    let has_rows = (survey.footers.iter()).any(|footer| row_count(footer) > 0);
    let is_kept =
        CategoryNote::of(column).is_some_and(|note| note.is_ordered) || is_polars_enum(column);
    if has_rows && marked.metadata().contains_key(DECLARED_ORDERED) && !is_kept {
        let named = survey.files_with_categories(column.name()).into_iter();
        let named = Vec::from_iter(named.map(|file| format!("/{}", files.all[file].location)));
        return plan_err!(
            "the order of the categories of '{}' in {} cannot be kept: no dictionary page lists \
             them all in an order that the others agree with",
            column.name(),
            named.join(" and ")
        );
    }
    Ok(())
}

/// Its categories are in its metadata.
fn is_polars_enum(field: &Field) -> bool {
    (field.metadata().keys()).any(|key| key.starts_with(POLARS_ENUM))
}

/// Refuses what a file says of a column, and the writer cannot say again.
fn check_annotations(file: &ObjectMeta, footer: &ParquetMetaData) -> Result<()> {
    fn holds_order(field: &Field) -> bool {
        let is_ordered =
            |child: &Field| child.dict_is_ordered() == Some(true) && !is_polars_enum(child);
        (children(field.data_type()).iter()).any(|child| is_ordered(child) || holds_order(child))
    }
    fn lost_type(node: &TypePtr, is_nested: bool) -> Option<&'static str> {
        match node.get_basic_info().logical_type_ref() {
            Some(LogicalType::_Unknown { .. }) => {
                Some("a logical type that this version does not know")
            }
            Some(LogicalType::Variant(_)) if is_nested => Some("a nested VARIANT"),
            _ if node.is_primitive() => None,
            _ => node
                .get_fields()
                .iter()
                .find_map(|child| lost_type(child, true)),
        }
    }
    let nodes = footer.file_metadata().schema().get_fields();
    for (column, node) in arrow_schema(footer)?.fields().iter().zip(nodes) {
        let order = holds_order(column).then_some("ordered categories in a nested field");
        if let Some(lost) = order.or(lost_type(node, false)) {
            let (name, file) = (column.name(), &file.location);
            return plan_err!("the column '{name}' of /{file} has {lost}, which cannot be kept");
        }
    }
    Ok(())
}

/// A finer unit has a shorter range. Where a file has no bounds, the scan's cast fails instead.
fn check_time_range(column: &Field, survey: &Survey, files: Files<'_>) -> Result<()> {
    let (name, DataType::Timestamp(..)) = (column.name(), column.data_type()) else {
        return Ok(());
    };
    let type_in = |file: usize| Some(survey.schemas[file].field_with_name(name).ok()?.data_type());
    let all = 0..files.all.len();
    let finest = all
        .clone()
        .find(|&file| type_in(file) == Some(column.data_type()));
    for file in all.filter(|&file| matches!(type_in(file), Some(own @ DataType::Timestamp(..)) if own != column.data_type())) {
        let footer = &survey.footers[file];
        let bounds = StatisticsConverter::try_new(name, &survey.schemas[file], footer.file_metadata().schema_descr())?;
        let bounds = [bounds.row_group_mins(footer.row_groups())?, bounds.row_group_maxes(footer.row_groups())?];
        let fits = |times: &ArrayRef| cast(times, column.data_type()).is_ok_and(|cast| cast.null_count() == times.null_count());
        if !bounds.iter().all(fits) {
            let [coarse, fine] = [file, finest.unwrap_or(0)].map(|file| &files.all[file].location);
            return plan_err!(
                "the column '{name}' has times in /{coarse} that are beyond the range of {}, its type in /{fine}",
                column.data_type()
            );
        }
    }
    Ok(())
}

/// Keeps INT96 where every file has it. Old readers take no other timestamps.
fn with_int96_noted(column: &Field, survey: &Survey) -> Result<Field> {
    let is_timestamp = |leaf: &Field| matches!(leaf.data_type(), DataType::Timestamp(..));
    if !holds_type(column.data_type(), |inner| {
        matches!(inner, DataType::Timestamp(..))
    }) {
        return Ok(column.clone());
    }
    let mut is_int96 = true;
    for (schema, footer) in survey.schemas.iter().zip(&survey.footers) {
        if let Some((place, own)) = schema.column_with_name(column.name()) {
            let file = footer.file_metadata().schema_descr();
            let mut stored = file.columns()[leaf_range(file, place)].iter();
            map_leaves(own, &mut |leaf| {
                let physical = stored.next().map(|leaf| leaf.physical_type());
                is_int96 &= !is_timestamp(leaf) || physical == Some(Type::INT96);
                Ok(leaf.clone())
            })?;
        }
    }
    map_leaves(column, &mut |leaf| {
        Ok(match is_int96 && is_timestamp(leaf) {
            true => notes::note_int96(leaf.clone()),
            false => leaf.clone(),
        })
    })
}
