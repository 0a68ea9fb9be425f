//! Which arrays of a sort go to the device, in what form, and how much memory they take.

use std::collections::HashMap;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;

use super::spec::SortSpec;
use crate::Result;
use crate::columns::{
    Node, OutgoingPart, Storage, TextPlace, TextUse, Views, array_bytes, own_bytes,
};
use crate::keys::{Flattening, FloatOrder, Key};

/// The device's columns: the nodes of each input column's tree, and then the keys that were made flat.
pub(super) struct DeviceLayout {
    pub trees: Vec<Node>,
    pub keys: Vec<Key>,
    /// The keys that are not flat, each with its input column.
    flattened: Vec<(usize, Flattening)>,
    nodes: usize,
}

/// How some rows are uploaded, and their size.
#[derive(Clone, Default)]
pub(super) struct RowsSize {
    /// Without what stays on the host after the upload, which many batches may share.
    pub host: usize,
    /// An upper estimate.
    pub device: usize,
    /// The view arrays whose text stays on the host, by their nodes' numbers in rising order.
    pub text_on_host: Vec<usize>,
}

impl RowsSize {
    /// About the size of `rows` of these `all_rows`.
    pub fn share(&self, rows: usize, all_rows: usize) -> Self {
        Self {
            host: self.host * rows / all_rows,
            device: self.device * rows / all_rows,
            text_on_host: self.text_on_host.clone(),
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.host += other.host;
        self.device += other.device;
    }
}

impl DeviceLayout {
    pub fn new(spec: &SortSpec, floats: FloatOrder) -> Result<Self> {
        let (fields, mut nodes) = (spec.schema.fields(), 0);
        let trees = Vec::from_iter(fields.iter().map(|field| Node::new(field, &mut nodes)));
        let (mut keys, mut flattened) = (Vec::new(), Vec::new());
        for key in &spec.keys {
            let key_type = fields[key.column].data_type();
            let flattening = Flattening::new(key_type, key.options)?;
            let is_flat = Storage::of(key_type).is_some();
            keys.push(Key {
                column: if is_flat {
                    trees[key.column].id
                } else {
                    nodes + flattened.len()
                },
                data_type: flattening.data_type.clone(),
                options: flattening.options,
                floats: if is_flat { floats } else { FloatOrder::Total },
            });
            flattened.extend((!is_flat).then_some((key.column, flattening)));
        }
        Ok(Self {
            trees,
            keys,
            flattened,
            nodes,
        })
    }

    fn walk<'a>(&'a self, batch: &RecordBatch, mut visit: impl FnMut(&'a Node, &ArrayRef)) {
        for (tree, column) in self.trees.iter().zip(batch.columns()) {
            tree.walk(column, &mut visit);
        }
    }

    fn text_place(&self, node: &Node, text_on_host: &[usize]) -> TextPlace {
        match text_on_host.contains(&node.id) {
            false => TextPlace::Device,
            true if self.keys.iter().any(|key| key.column == node.id) => TextPlace::Both,
            true => TextPlace::Host,
        }
    }

    /// Every column of the device, for one or more consecutive batches.
    pub fn parts(&self, batches: &[RecordBatch], size: &RowsSize) -> Result<Vec<OutgoingPart>> {
        let mut arrays = vec![Vec::new(); self.nodes];
        for batch in batches {
            self.walk(batch, |node, array| arrays[node.id].push(array.clone()));
        }
        let nodes = self.trees.iter().flat_map(Node::flatten).zip(arrays);
        let nodes = nodes.map(|(node, arrays)| {
            OutgoingPart::of_node(node, arrays, self.text_place(node, &size.text_on_host))
        });
        let keys = self.flattened.iter().map(|(column, flattening)| {
            let arrays = batches.iter().map(|batch| batch.column(*column).clone());
            OutgoingPart::flat(flattening.apply(arrays.collect())?, flattening.storage)
        });
        nodes.chain(keys).collect()
    }

    pub fn size(&self, batch: &RecordBatch, text_on_host: &[usize]) -> RowsSize {
        let (mut both, mut device_only) = (0, 0);
        self.walk(batch, |node, array| {
            both += own_bytes(array);
            match (Views::of(array), self.text_place(node, text_on_host)) {
                (Some(views), TextPlace::Device) => both += views.copied_bytes(),
                // A code for each row, and an offset for each text.
                (Some(views), TextPlace::Both) => {
                    device_only += 8 * array.len() + views.max_distinct_bytes()
                }
                _ => {}
            }
        });
        // The row format can double a nested key.
        let keys = self.flattened.iter();
        let keys = keys.map(|(column, _)| 2 * array_bytes(batch.column(*column)));
        RowsSize {
            host: both,
            device: both + device_only + keys.sum::<usize>(),
            text_on_host: text_on_host.to_vec(),
        }
    }

    /// Visits the buffers of `batch` that stay on the host after its upload.
    pub fn host_buffers(
        &self,
        batch: &RecordBatch,
        size: &RowsSize,
        mut visit: impl FnMut(&Buffer),
    ) {
        self.walk(batch, |node, array| {
            node.host_buffers(array, size.text_on_host.contains(&node.id), &mut visit);
        });
    }
}

/// Chooses, batch by batch, the view arrays whose text stays on the host.
///
/// A batch is judged together with the earlier ones over the same buffers, since the rows that share a
/// text after a join are far apart.
#[derive(Default)]
pub(super) struct TextChooser {
    /// For each node: the first of its latest buffers, and the text of all rows that pointed into those.
    latest: HashMap<usize, (Buffer, TextUse)>,
}

impl TextChooser {
    /// By [`TextUse::stays_on_host`].
    pub fn choose(
        &mut self,
        layout: &DeviceLayout,
        batch: &RecordBatch,
        keeps_long_text: bool,
    ) -> Vec<usize> {
        let mut on_host = Vec::new();
        layout.walk(batch, |node, array| {
            let Some(views) = Views::of(array) else {
                return;
            };
            let mut text = views.text_use();
            let Some(first) = views.buffers.first().filter(|_| !text.is_short()) else {
                return;
            };
            if let Some((_, earlier)) = self
                .latest
                .get(&node.id)
                .filter(|(known, _)| known.ptr_eq(first))
            {
                text.rows += earlier.rows;
                text.copied += earlier.copied;
            }
            self.latest.insert(node.id, (first.clone(), text));
            if text.stays_on_host(keeps_long_text) {
                on_host.push(node.id);
            }
        });
        on_host
    }
}
