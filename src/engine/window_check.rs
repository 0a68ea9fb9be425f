//! Refuses a window whose functions do not fit their columns, since the kernels trust their widths.

use arrow::datatypes::{DataType, IntervalUnit, Schema};

use super::sort_key::SortKey;
use super::window_spec::{
    FrameBound, FunctionKind, Ranking, Step, Window, WindowFunction, WindowRows,
};
use crate::keys::Flattening;
use crate::primitives::Reduction;
use crate::{Error, Result};

pub(super) fn ensure(holds: bool, rule: &str) -> Result<()> {
    match holds {
        true => Ok(()),
        false => Err(Error::InvalidArgument(rule.into())),
    }
}

/// The types of the columns that a step can read, by their numbers.
pub(super) struct Readable<'a>(Vec<Option<&'a DataType>>);

impl<'a> Readable<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self(
            schema
                .fields()
                .iter()
                .map(|field| Some(field.data_type()))
                .collect(),
        )
    }

    fn type_of(&self, column: usize) -> Result<&'a DataType> {
        match self.0.get(column) {
            Some(Some(data_type)) => Ok(data_type),
            Some(None) => Err(Error::Unsupported(
                "a result of this type as the input of another step".into(),
            )),
            None => Err(Error::InvalidArgument(format!(
                "there is no column {column}"
            ))),
        }
    }

    pub fn check_keys(&self, keys: impl IntoIterator<Item = SortKey>) -> Result<()> {
        let check =
            |key: SortKey| Flattening::new(self.type_of(key.column)?, key.options).map(drop);
        keys.into_iter().try_for_each(check)
    }
}

/// How the terms of a sum of this type are added, if it can be one.
pub(super) fn reduction_for(sum: &DataType) -> Option<Reduction> {
    use DataType::{
        Decimal32, Decimal64, Decimal128, Decimal256, Duration, Float64, Int64, Interval, UInt64,
    };
    Some(match sum {
        Float64 => Reduction::AddFloats,
        Int64 | UInt64 | Duration(_) | Decimal32(..) | Decimal64(..) => Reduction::Add64,
        Interval(IntervalUnit::YearMonth) => Reduction::Add64,
        Interval(_) => Reduction::AddIntervals,
        Decimal128(..) => Reduction::Add128,
        Decimal256(..) => Reduction::Add256,
        _ => return None,
    })
}

pub(super) fn check(window: &Window, schema: &Schema, first_sort: &[SortKey]) -> Result<()> {
    let (mut columns, is_grouped) = (
        Readable::new(schema),
        matches!(window.rows, WindowRows::Groups(_)),
    );
    for step in &window.steps {
        match step {
            Step::Sort(keys) => columns.check_keys(keys.iter().copied())?,
            Step::Function(function) => {
                columns.check_keys(function.keys())?;
                check_frame(function, &columns)?;
                check_types(function, &columns, is_grouped)?;
                let is_of_result = function
                    .argument
                    .is_some_and(|at| at >= schema.fields().len());
                let has_default = matches!(
                    function.kind,
                    FunctionKind::Nth {
                        default: Some(_),
                        ..
                    }
                );
                ensure(
                    !(is_of_result && has_default),
                    "only a pushed column can have a default",
                )?;
                let result = function.field.data_type();
                columns
                    .0
                    .push((result.is_primitive() && !is_grouped).then_some(result));
            }
        }
    }
    match window.rows {
        WindowRows::TopRanks { function, .. } => {
            let kind = window
                .functions()
                .nth(function)
                .map(|function| &function.kind);
            let is_rank = matches!(
                kind,
                Some(FunctionKind::Ranking(ranking)) if ranking.is_rank()
            );
            ensure(is_rank, "rows can be kept only by a row number or a rank")
        }
        WindowRows::Groups(keys) => {
            let groups = first_sort.get(..keys);
            let have_groups = window.sorts().all(|sort| sort.get(..keys) == groups);
            ensure(
                groups.is_some() && have_groups,
                "every sort starts with the keys of the groups",
            )
        }
        WindowRows::All | WindowRows::First(_) => Ok(()),
    }
}

fn check_frame(function: &WindowFunction, columns: &Readable<'_>) -> Result<()> {
    function.frame.iter().try_for_each(|bound| {
        let &FrameBound::Value { column, .. } = bound else {
            return Ok(());
        };
        let [key] = function.order_by[..] else {
            return ensure(false, "a frame of values has one key");
        };
        let width = columns.type_of(key.column)?.primitive_width();
        let has_width = width.is_some() && width == columns.type_of(column)?.primitive_width();
        ensure(
            has_width,
            "the bound of a frame is a number or a time of its key's width",
        )
    })
}

fn check_types(function: &WindowFunction, columns: &Readable<'_>, is_grouped: bool) -> Result<()> {
    use DataType::{Boolean, Float64, Int64, UInt64};
    let [argument, filter] = [function.argument, function.filter];
    let argument = argument.map(|column| columns.type_of(column)).transpose()?;
    let filter = filter.map(|column| columns.type_of(column)).transpose()?;
    ensure(
        filter.is_none_or(|filter| *filter == Boolean),
        "a filter is a Boolean",
    )?;

    let result = function.field.data_type();
    let is_like_result = argument == Some(result);
    let fits = match &function.kind {
        FunctionKind::Ranking(Ranking::Ntile(0)) => false,
        FunctionKind::Ranking(Ranking::PercentRank | Ranking::CumeDist) => {
            !is_grouped && *result == Float64
        }
        FunctionKind::Ranking(_) => !is_grouped && *result == UInt64,
        FunctionKind::Count => *result == Int64,
        FunctionKind::Sum => {
            let widens = |term: &DataType| {
                term.is_decimal()
                    && result.is_decimal()
                    && term.primitive_width() <= result.primitive_width()
            };
            reduction_for(result).is_some() && (is_like_result || argument.is_some_and(widens))
        }
        FunctionKind::Mean => is_like_result && *result == Float64,
        FunctionKind::Min | FunctionKind::Max => is_like_result,
        FunctionKind::Nth { default, .. } => {
            let is_one_value =
                |value: &arrow::array::ArrayRef| value.len() == 1 && value.data_type() == result;
            is_like_result && default.as_ref().is_none_or(is_one_value)
        }
        FunctionKind::Quantile { fraction, .. } => is_like_result && (0.0..=1.0).contains(fraction),
        FunctionKind::List => {
            is_grouped
                && matches!(result, DataType::List(item) if Some(item.data_type()) == argument)
        }
    };
    let name = function.field.name();
    ensure(
        fits,
        &format!("the function '{name}' does not fit its argument or its result"),
    )
}
