//! JSON with an object on each line: finds every key, and a type that rounds no number.

use std::sync::Arc;

use arrow::array::{Array, AsArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use arrow::json::ReaderBuilder;
use arrow::json::reader::infer_json_schema;
use async_trait::async_trait;
use datafusion::common::{Result, exec_err};
use datafusion::config::JsonOptions;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::json::JsonFormat;
use futures::TryStreamExt;

use super::blocks::{self, check_encoding};
use super::values::Values;
use crate::parquet::fields::{map_columns, map_leaves};
use crate::readers::reader::{Files, Reader, in_file};

#[derive(Debug)]
pub struct JsonReader(JsonOptions);

impl JsonReader {
    pub fn new(options: JsonOptions) -> Self {
        Self(options)
    }
}

#[async_trait]
impl Reader for JsonReader {
    fn builtin(&self) -> Arc<dyn FileFormat> {
        let mut options = self.0.clone();
        options.schema_infer_max_rec.get_or_insert(usize::MAX);
        Arc::new(JsonFormat::default().with_options(options))
    }

    async fn schema(&self, files: Files<'_>) -> Result<SchemaRef> {
        // The first asks for DataFusion's own guess, and one array of objects has no lines.
        if self.0.schema_infer_max_rec.is_some() || !self.0.newline_delimited {
            return self
                .builtin()
                .infer_schema(files.session, files.store, files.all)
                .await;
        }
        let mut rows = Shape::Object(vec![]);
        for file in files.all {
            let blocks = blocks::of(files, file, self.0.compression.into())?;
            let shapes = blocks::survey_each(files, blocks, |_, block| survey(&block));
            let merged = shapes.try_fold(rows, |rows, more| async { rows.and(more, "") });
            rows = merged.await.map_err(|error| in_file(file, error))?;
        }
        match rows.data_type("")? {
            DataType::Struct(columns) => Ok(Arc::new(Schema::new(columns))),
            _ => Ok(Arc::new(Schema::empty())),
        }
    }
}

/// Arrow finds the keys. The numbers are then read as text, to see all of their digits.
fn survey(block: &[u8]) -> Result<Shape> {
    check_encoding(block)?;
    if block.starts_with("\u{feff}".as_bytes()) {
        return exec_err!(
            "it starts with a byte order mark, which JSON forbids. Save it without one"
        );
    }
    let (guess, _) = infer_json_schema(block, None).map_err(|error| {
        // Arrow quotes the whole value, which may be the whole file.
        datafusion::common::exec_datafusion_err!("{:.300}", error.to_string()).context(
            "each line must be one JSON object, with no comment, NaN or Infinity. For one array of \
             objects, use CREATE EXTERNAL TABLE with OPTIONS (newline_delimited false)",
        )
    })?;
    let mut as_text = |leaf: &Field| {
        Ok(match leaf.data_type().is_numeric() {
            true => leaf.clone().with_data_type(DataType::Utf8),
            false => leaf.clone(),
        })
    };
    let as_text = map_columns(&guess, |column| map_leaves(column, &mut as_text))?;
    let reader = ReaderBuilder::new(Arc::new(as_text)).with_coerce_primitive(true);
    let guess = DataType::Struct(guess.fields);
    let mut all = Shape::Null;
    for rows in reader.build(block)? {
        all = all.and(Shape::of(&StructArray::from(rows?), &guess), "")?;
    }
    Ok(all)
}

/// What the values at one place in the objects have in common.
enum Shape {
    Null,
    Number(Values),
    /// Strings or booleans.
    Other(DataType),
    List(Box<Shape>),
    Object(Vec<(String, Shape)>),
}

impl Shape {
    fn of(values: &dyn Array, guess: &DataType) -> Self {
        match guess {
            DataType::Null => Self::Null,
            DataType::List(item) => {
                Self::List(Self::of(values.as_list::<i32>().values(), item.data_type()).into())
            }
            DataType::Struct(fields) => {
                let members = fields.iter().zip(values.as_struct().columns());
                let members = members.map(|(field, values)| {
                    (field.name().clone(), Self::of(values, field.data_type()))
                });
                Self::Object(members.collect())
            }
            _ if guess.is_numeric() => {
                Self::Number(Values::of(values.as_string::<i32>().iter().flatten()))
            }
            other => Self::Other(other.clone()),
        }
    }

    fn and(self, other: Self, key: &str) -> Result<Self> {
        Ok(match (self, other) {
            (Self::Null, either) | (either, Self::Null) => either,
            (Self::Number(a), Self::Number(b)) => Self::Number(a.and(b)),
            (Self::Other(a), Self::Other(b)) if a == b => Self::Other(a),
            (Self::List(a), Self::List(b)) => Self::List(a.and(*b, key)?.into()),
            (Self::Object(mut members), Self::Object(more)) => {
                for (key, shape) in more {
                    match members.iter_mut().find(|(known, _)| *known == key) {
                        Some((_, known)) => {
                            *known = std::mem::replace(known, Self::Null).and(shape, &key)?
                        }
                        None => members.push((key, shape)),
                    }
                }
                Self::Object(members)
            }
            _ => {
                return exec_err!(
                    "the key '{key}' has values of different kinds, which no column holds"
                );
            }
        })
    }

    fn data_type(&self, key: &str) -> Result<DataType> {
        Ok(match self {
            Self::Null => DataType::Null,
            Self::Number(values) => match values.data_type() {
                DataType::Utf8 => return exec_err!("no type holds all numbers of '{key}' exactly"),
                exact => exact,
            },
            Self::Other(data_type) => data_type.clone(),
            Self::List(item) => DataType::new_list(item.data_type(key)?, true),
            Self::Object(members) => {
                let field = |(key, shape): &(String, Self)| {
                    Ok(Field::new(key, shape.data_type(key)?, true))
                };
                DataType::Struct(members.iter().map(field).collect::<Result<Fields>>()?)
            }
        })
    }
}
