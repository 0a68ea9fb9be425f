//! The order of a whole file. `sorting_columns` promise one only within each row group.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, make_comparator};
use arrow::compute::{SortOptions, nullif};
use arrow::datatypes::{DataType, Schema};
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::file::metadata::{ParquetMetaData, SortingColumn};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};

use super::statistics::{has_same_values, is_ours};
use crate::parquet::footer::arrow_schema;

pub fn of_file(footer: &ParquetMetaData, table: &Schema) -> Option<LexOrdering> {
    let groups = footer.row_groups();
    let declared = groups.first()?.sorting_columns()?;
    if groups
        .iter()
        .any(|group| group.sorting_columns() != Some(declared))
    {
        return None;
    }
    let stored = arrow_schema(footer).ok()?;
    let mut keys = Vec::from_iter(
        declared
            .iter()
            .map_while(|key| key_of(key, footer, &stored, table)),
    );
    if groups.len() > 1 && !is_ours(footer) {
        // Where two row groups meet on one value of the first key, the later keys may start over.
        match follow_each_other(footer, &stored, keys.first()?)? {
            std::cmp::Ordering::Less => {}
            std::cmp::Ordering::Equal => keys.truncate(1),
            std::cmp::Ordering::Greater => return None,
        }
    }
    LexOrdering::new(keys)
}

/// `None` unless it is a whole column, whose values the writer ordered as DataFusion does.
fn key_of(
    key: &SortingColumn,
    footer: &ParquetMetaData,
    stored: &Schema,
    table: &Schema,
) -> Option<PhysicalSortExpr> {
    let leaves = footer.file_metadata().schema_descr().columns();
    let [name] = leaves
        .get(usize::try_from(key.column_idx).ok()?)?
        .path()
        .parts()
    else {
        return None;
    };
    let (index, wanted) = table.column_with_name(name)?;
    let (wanted, stored) = (
        wanted.data_type(),
        stored.field_with_name(name).ok()?.data_type(),
    );
    let is_as_stored = has_same_values(wanted, stored);
    // Writers differ on NaN and -0, and order categories by their place.
    let has_one_order = !stored.is_floating() && !matches!(stored, DataType::Dictionary(..));
    (is_as_stored && !stored.is_nested() && (has_one_order || is_ours(footer))).then(|| {
        let options = SortOptions::new(key.descending, key.nulls_first);
        PhysicalSortExpr::new(Arc::new(Column::new(name, index)), options)
    })
}

/// Compares each row group's last value with the next one's first, and returns the greatest result.
/// `Less` means that no two row groups overlap or touch.
fn follow_each_other(
    footer: &ParquetMetaData,
    stored: &Schema,
    key: &PhysicalSortExpr,
) -> Option<std::cmp::Ordering> {
    let (groups, name) = (
        footer.row_groups(),
        key.expr.downcast_ref::<Column>()?.name(),
    );
    let leaves = footer.file_metadata().schema_descr();
    let statistics = StatisticsConverter::try_new(name, stored, leaves).ok()?;
    let nulls = statistics.row_group_null_counts(groups).ok()?;
    let mut first = statistics.row_group_mins(groups).ok()?;
    let mut last = statistics.row_group_maxes(groups).ok()?;
    let is_known = |(at, nulls): (usize, Option<u64>)| {
        nulls.is_some_and(|nulls| {
            nulls == groups[at].num_rows() as u64 || (first.is_valid(at) && last.is_valid(at))
        })
    };
    if !nulls.iter().enumerate().all(is_known) {
        return None;
    }
    if key.options.descending {
        (first, last) = (last, first);
    }
    let has_nulls = BooleanArray::from_unary(&nulls, |nulls| nulls > 0);
    let end: &mut ArrayRef = if key.options.nulls_first {
        &mut first
    } else {
        &mut last
    };
    *end = nullif(end, &has_nulls).ok()?;
    let compare = make_comparator(&last, &first, key.options).ok()?;
    (1..groups.len()).map(|next| compare(next - 1, next)).max()
}
