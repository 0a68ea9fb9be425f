//! Which columns of a sort go to the device, and in what form.

use arrow::array::RecordBatch;

use super::SortSpec;
use crate::Result;
use crate::keys::{FlatColumn, Flattening, FloatOrder, Key, Storage};

/// A column on the device: a flat column of the input, or a key that was made flat.
pub(super) struct DeviceColumn {
    source: usize,
    flattening: Option<Flattening>,
    pub storage: Storage,
}

impl DeviceColumn {
    pub fn read(&self, batches: &[RecordBatch]) -> Result<FlatColumn> {
        let arrays = batches
            .iter()
            .map(|batch| batch.column(self.source).clone())
            .collect();
        match &self.flattening {
            Some(flattening) => flattening.apply(arrays),
            None => Ok(FlatColumn::new(arrays)),
        }
    }
}

pub(super) struct Layout {
    pub columns: Vec<DeviceColumn>,
    /// Each input column's place among `columns`, or `None` if it is gathered on the host.
    pub places: Vec<Option<usize>>,
    pub keys: Vec<Key>,
}

impl Layout {
    pub fn new(spec: &SortSpec, floats: FloatOrder) -> Result<Self> {
        let mut layout = Self {
            columns: Vec::new(),
            places: Vec::new(),
            keys: Vec::new(),
        };
        for (source, field) in spec.schema.fields().iter().enumerate() {
            let place = Storage::of(field.data_type()).map(|storage| {
                layout.add(DeviceColumn {
                    source,
                    flattening: None,
                    storage,
                })
            });
            layout.places.push(place);
        }
        for key in &spec.keys {
            let flattening =
                Flattening::new(spec.schema.field(key.column).data_type(), key.options)?;
            let (data_type, options, storage) = (
                flattening.data_type.clone(),
                flattening.options,
                flattening.storage,
            );
            let column = layout.places[key.column].unwrap_or_else(|| {
                layout.add(DeviceColumn {
                    source: key.column,
                    flattening: Some(flattening),
                    storage,
                })
            });
            layout.keys.push(Key {
                column,
                data_type,
                options,
                floats: match layout.places[key.column] {
                    Some(_) => floats,
                    None => FloatOrder::Total,
                },
            });
        }
        Ok(layout)
    }

    fn add(&mut self, column: DeviceColumn) -> usize {
        self.columns.push(column);
        self.columns.len() - 1
    }

    /// Whether the rows must stay on the host after their upload.
    pub fn has_host_columns(&self) -> bool {
        self.places.contains(&None)
    }

    /// An upper estimate of the device memory for rows that use `bytes` on the host.
    pub fn device_bytes(&self, bytes: usize) -> usize {
        // The row format can double a nested key. A quarter more covers slabs that are not full.
        let flattened = self
            .columns
            .iter()
            .any(|column| column.flattening.is_some());
        bytes * if flattened { 10 } else { 5 } / 4
    }
}
