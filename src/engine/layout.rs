//! Which arrays of a sort go to the device, in what form, and how much memory they take.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;

use super::sort_key::SortKey;
use super::spec::SortSpec;
use super::window_spec::{Window, WindowFunction};
use crate::Result;
use crate::columns::{Node, OutgoingPart, Storage, TextPlace, Views, array_bytes, own_bytes};
use crate::keys::{Flattening, FloatOrder, Key};

/// The device's columns: the nodes of each input column's tree, and then the keys that were made flat.
pub(super) struct DeviceLayout {
    pub trees: Vec<Node>,
    /// Those of the first sort.
    pub keys: Vec<Key>,
    /// Every key on a pushed column, in any sort or function.
    all_keys: Vec<(SortKey, Key)>,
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
        let later_sorts = spec
            .window
            .iter()
            .flat_map(Window::sorts)
            .flatten()
            .copied();
        let wanted = spec.keys.iter().copied().chain(later_sorts);
        let wanted = wanted.chain(spec.functions().flat_map(WindowFunction::keys));
        let (mut all_keys, mut flattened) = (Vec::<(SortKey, Key)>::new(), Vec::new());
        for key in wanted.filter(|key| key.column < fields.len()) {
            if all_keys.iter().any(|(known, _)| *known == key) {
                continue;
            }
            let key_type = fields[key.column].data_type();
            let flattening = Flattening::new(key_type, key.options)?;
            let is_flat = Storage::of(key_type).is_some();
            let on_device = Key {
                column: if is_flat {
                    trees[key.column].id
                } else {
                    nodes + flattened.len()
                },
                data_type: flattening.data_type.clone(),
                options: flattening.options,
                floats: if is_flat { floats } else { FloatOrder::Total },
            };
            all_keys.push((key, on_device));
            flattened.extend((!is_flat).then_some((key.column, flattening)));
        }
        let mut layout = Self {
            trees,
            keys: Vec::new(),
            all_keys,
            flattened,
            nodes,
        };
        layout.keys = spec
            .keys
            .iter()
            .filter_map(|key| layout.key(*key))
            .cloned()
            .collect();
        Ok(layout)
    }

    /// `None` for a key on the result of a function.
    pub fn key(&self, key: SortKey) -> Option<&Key> {
        let known = self.all_keys.iter().find(|(known, _)| *known == key);
        known.map(|(_, on_device)| on_device)
    }

    /// Visits every node with its items in `batch`.
    pub fn walk<'a>(&'a self, batch: &RecordBatch, mut visit: impl FnMut(&'a Node, &ArrayRef)) {
        for (tree, column) in self.trees.iter().zip(batch.columns()) {
            tree.walk(column, &mut visit);
        }
    }

    fn text_place(&self, node: &Node, text_on_host: &[usize]) -> TextPlace {
        match text_on_host.contains(&node.id) {
            false => TextPlace::Device,
            true if self.all_keys.iter().any(|(_, key)| key.column == node.id) => TextPlace::Both,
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
                    device_only += 8 * array.len() + views.text_use().max_distinct_bytes()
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
