//! pandas' `RangeIndex`. It is stored as only a start, a stop and a step, so its labels need a
//! column before rows can be reordered.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use serde_json::{Value, json};

use crate::parquet::pandas;
use crate::table::Table;

/// The labels `start`, `start + step` and so on.
pub struct RangeIndex {
    /// The column that is to hold them.
    pub field: Field,
    pub is_named: bool,
    pub start: i64,
    pub step: i64,
}

impl RangeIndex {
    /// The index of `schema`, whose metadata then has it as a column. `None` for the default one.
    pub fn take(schema: &mut Schema) -> Option<Self> {
        Self::take_if(schema, |index| !index.is_default())
    }

    /// Whether it is an unnamed 0, 1, 2 and so on.
    pub fn is_default(&self) -> bool {
        (self.start, self.step, self.is_named) == (0, 1, false)
    }

    /// The same as [`Self::take`], for any index that `is_wanted`.
    pub fn take_if(schema: &mut Schema, is_wanted: impl Fn(&Self) -> bool) -> Option<Self> {
        let (mut pandas, range) = split(&schema.metadata)?;
        let (start, step) = (range["start"].as_i64()?, range["step"].as_i64()?);
        let label = &range["name"];
        let generated = (0..).map(|level| format!("__index_level_{level}__"));
        let mut names = label
            .as_str()
            .map(String::from)
            .into_iter()
            .chain(generated);
        let name = names.find(|name| schema.index_of(name).is_err())?;
        pandas["index_columns"] = json!([name]);
        pandas["columns"].as_array_mut()?.push(json!({
            "name": label,
            "field_name": name,
            "pandas_type": "int64",
            "numpy_type": "int64",
            "metadata": null,
        }));
        let field = Field::new(name, DataType::Int64, true);
        let index = Some(Self {
            field,
            is_named: !label.is_null(),
            start,
            step,
        })
        .filter(is_wanted)?;
        schema
            .metadata
            .insert(pandas::KEY.into(), pandas::to_text(&pandas));
        Some(index)
    }

    /// `schema`, with the column at its end.
    pub fn appended_to(&self, schema: &Schema) -> Schema {
        let fields = [&schema.fields()[..], &[Arc::new(self.field.clone())]].concat();
        Schema::new_with_metadata(fields, schema.metadata().clone())
    }
}

/// The `pandas` entry without its range, and the range.
fn split(metadata: &HashMap<String, String>) -> Option<(Value, Value)> {
    let mut pandas: Value = pandas::read(metadata)?;
    let index = pandas.get_mut("index_columns")?.as_array_mut()?;
    let range = index.pop_if(|last| last["kind"] == "range")?;
    Some((pandas, range))
}

/// Drops a range that does not label exactly these `rows`, since it is that of another table.
pub fn drop_foreign_range(metadata: &mut HashMap<String, String>, rows: Option<i64>) {
    let length = |range: &Value| {
        let [start, stop, step] = ["start", "stop", "step"].map(|key| range[key].as_i64());
        let span = stop?.checked_sub(start?)?.checked_mul(step?.signum())?;
        let step = step.filter(|&step| step != 0)?.unsigned_abs();
        Some((span.max(0) as u64).div_ceil(step) as i64)
    };
    if let Some((pandas, range)) = split(metadata)
        && (rows.is_none() || length(&range) != rows)
    {
        metadata.insert(pandas::KEY.into(), pandas::to_text(&pandas));
    }
}

/// `table`, with a last column for the labels of a pandas range index, so that they move with
/// their rows. The default index, an unnamed 0, 1, 2 and so on, gets none.
pub fn with_index_column(table: &Table) -> Result<Table> {
    let mut schema = table.schema().as_ref().clone();
    drop_foreign_range(&mut schema.metadata, Some(table.num_rows() as i64));
    let Some(index) = RangeIndex::take(&mut schema) else {
        return Table::try_new(schema.into(), table.batches().to_vec());
    };
    let schema = Arc::new(index.appended_to(&schema));
    let mut labels = std::iter::successors(Some(index.start), |last| {
        Some(last.wrapping_add(index.step))
    });
    let batches = table.batches().iter().map(|batch| {
        let labels = Int64Array::from_iter_values(labels.by_ref().take(batch.num_rows()));
        let columns = [batch.columns(), &[Arc::new(labels)]].concat();
        Ok(RecordBatch::try_new(schema.clone(), columns)?)
    });
    Table::try_new(schema.clone(), batches.collect::<Result<_>>()?)
}
