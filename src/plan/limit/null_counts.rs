//! Keeps a `LIMIT` from pruning nulls that Parquet's statistics do not count.
//!
//! With `NULLS FIRST`, the limit tells the scans below it `key IS NULL OR key < last`. A file need
//! not give a `null_count`, and DataFusion then takes it for zero.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfigBuilder, FileSource, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::{PhysicalExprRef, conjunction, split_conjunction};
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;

use crate::parquet::footer::{self, Corrected, CorrectingReaders};
use crate::plan::Plan;

/// `sort`, over scans that trust only the counts that are there.
pub fn with_sound_pruning(sort: &SortExec) -> Result<SortExec> {
    let schema = sort.input().schema();
    let mut keys = sort.expr().iter();
    if !keys.any(|key| key.options.nulls_first && key.expr.nullable(&schema).unwrap_or(true)) {
        return Ok(sort.clone());
    }
    let input = sort.input().clone().transform_up(|node| {
        Ok(sound_scan(&node).map_or(Transformed::no(node), Transformed::yes))
    })?;
    let rebuilt = replace_children_if_necessary(Arc::new(sort.clone()), vec![input.data])?;
    Ok(rebuilt.downcast_ref().unwrap_or(sort).clone())
}

fn sound_scan(node: &Plan) -> Option<Plan> {
    let exec = node.downcast_ref::<DataSourceExec>()?;
    let (scan, source) = exec.downcast_to_file_source::<ParquetSource>()?;
    let predicate = source.filter().filter(is_dynamic)?;
    let mut files = scan.file_groups.iter().flat_map(FileGroup::iter);
    if files.all(|file| file.extensions.get::<Corrected>().is_some()) {
        return None;
    }
    let source = match source.parquet_file_reader_factory() {
        Some(readers) => {
            source
                .clone()
                .with_parquet_file_reader_factory(CorrectingReaders::around(readers, |metadata| {
                    footer::with_trusted_statistics(metadata, footer::trust_in_null_count)
                }))
        }
        // There is no reader to wrap until the scan runs.
        None => {
            let terms = split_conjunction(&predicate).into_iter().cloned();
            source.with_predicate(conjunction(terms.filter(|term| !is_dynamic(term))))
        }
    };
    let stored_columns = scan.file_schema().fields().len();
    let mut groups = scan.file_groups.clone();
    for group in &mut groups {
        for index in 0..group.len() {
            distrust_no_nulls(&mut group[index], stored_columns);
        }
    }
    let scan = FileScanConfigBuilder::from(scan.clone())
        .with_source(Arc::new(source))
        .with_file_groups(groups);
    Some(DataSourceExec::from_data_source(scan.build()))
}

fn is_dynamic(expr: &PhysicalExprRef) -> bool {
    let found = expr.exists(|part| Ok(part.is::<DynamicFilterPhysicalExpr>()));
    found.unwrap_or(true)
}

/// Marks a file's count of zero nulls as inexact. It is a sum in which a row group with no count
/// adds zero.
fn distrust_no_nulls(file: &mut PartitionedFile, stored_columns: usize) {
    let statistics = file.statistics.iter_mut().map(Arc::make_mut);
    for statistics in statistics {
        for column in statistics.column_statistics.iter_mut().take(stored_columns) {
            if column.null_count == Precision::Exact(0) {
                column.null_count = Precision::Inexact(0);
            }
        }
    }
}
