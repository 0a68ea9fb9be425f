//! An expression that maps a key to values whose `<` and `=` follow the sort's order.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int32Type, Int64Type, Schema};
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::logical_expr::sort_properties::ExprProperties;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef, PhysicalSortExpr};

use crate::columns::holds_type;

/// Floats as integers, and nested values in Arrow's row format. A null stays a null.
///
/// No scan prunes by it, which is as it should be: Parquet's statistics leave out NaN.
#[derive(Debug, Eq)]
pub struct SortKeyExpr {
    key: PhysicalExprRef,
    /// Whether a null inside a value comes before other values, in ascending order.
    nulls_first: bool,
}

impl SortKeyExpr {
    /// `key` itself if SQL compares its type as the sort does.
    pub fn of(key: &PhysicalSortExpr, schema: &Schema) -> Result<PhysicalSortExpr> {
        let differs = |data_type: &DataType| data_type.is_floating() || data_type.is_nested();
        if !holds_type(&key.expr.data_type(schema)?, differs) {
            return Ok(key.clone());
        }
        let comparable = Self {
            key: key.expr.clone(),
            nulls_first: key.options.nulls_first != key.options.descending,
        };
        Ok(PhysicalSortExpr::new(Arc::new(comparable), key.options))
    }

    fn encode(&self, values: ArrayRef) -> Result<ArrayRef> {
        // A negative float grows as the rest of its bits shrink.
        Ok(match values.data_type() {
            DataType::Float32 => Arc::new(
                (values.as_primitive::<Float32Type>()).unary::<_, Int32Type>(|value| {
                    let bits = value.to_bits() as i32;
                    bits ^ (bits >> 31 & i32::MAX)
                }),
            ),
            DataType::Float64 => Arc::new(
                (values.as_primitive::<Float64Type>()).unary::<_, Int64Type>(|value| {
                    let bits = value.to_bits() as i64;
                    bits ^ (bits >> 63 & i64::MAX)
                }),
            ),
            other => {
                let ascending = SortOptions::new(false, self.nulls_first);
                let field = SortField::new_with_options(other.clone(), ascending);
                let nulls = values.logical_nulls();
                let rows = RowConverter::new(vec![field])?.convert_columns(&[values])?;
                let (offsets, bytes, _) = LargeBinaryArray::from_iter_values(&rows).into_parts();
                Arc::new(LargeBinaryArray::try_new(offsets, bytes, nulls)?)
            }
        })
    }
}

impl PhysicalExpr for SortKeyExpr {
    fn data_type(&self, schema: &Schema) -> Result<DataType> {
        Ok(match self.key.data_type(schema)? {
            DataType::Float32 => DataType::Int32,
            DataType::Float64 => DataType::Int64,
            _ => DataType::LargeBinary,
        })
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let values = self.key.evaluate(batch)?.into_array(batch.num_rows())?;
        self.encode(values).map(ColumnarValue::Array)
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        vec![&self.key]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<PhysicalExprRef>,
    ) -> Result<PhysicalExprRef> {
        Ok(Arc::new(Self {
            key: children.remove(0),
            nulls_first: self.nulls_first,
        }))
    }

    /// Input that is in order of the key is in order of this, so TopK still stops early.
    fn get_properties(&self, children: &[ExprProperties]) -> Result<ExprProperties> {
        Ok(ExprProperties::new_unknown()
            .with_order(children[0].sort_properties)
            .with_preserves_lex_ordering(true))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl fmt::Display for SortKeyExpr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "sort_key({})", self.key)
    }
}

// Deriving these fails on `Arc<dyn _>` (rust-lang/rust#78808).
impl PartialEq for SortKeyExpr {
    fn eq(&self, other: &Self) -> bool {
        self.key.eq(&other.key) && self.nulls_first == other.nulls_first
    }
}

impl std::hash::Hash for SortKeyExpr {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (&self.key, self.nulls_first).hash(state);
    }
}
