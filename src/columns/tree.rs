//! A column as a tree of arrays, each of which is one column on the device.
//!
//! ```text
//! List<Struct<id: Int32, tag: Dictionary>>      on the device
//!
//! 0 List                                        offsets, validity
//! └ 1 Struct                                    validity
//!   ├ 2 Flat                                    values, validity
//!   └ 3 Dictionary                              codes, validity; the values stay on the host
//! ```

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, FieldRef};

use super::types::children;
use super::views::Views;

/// How a flat array lies on the device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storage {
    /// Values of this many bytes.
    Fixed(usize),
    Bits,
    /// 32-bit offsets and bytes, whatever the layout on the host.
    Text,
}

impl Storage {
    /// `None` for a type that is not flat.
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType::{
            Binary, BinaryView, Boolean, FixedSizeBinary, LargeBinary, LargeUtf8, Utf8, Utf8View,
        };
        match data_type {
            Boolean => Some(Self::Bits),
            Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => Some(Self::Text),
            FixedSizeBinary(width @ 1..) => Some(Self::Fixed(*width as usize)),
            other => other.primitive_width().map(Self::Fixed),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Flat(Storage),
    Struct,
    /// A list with offsets, or a map.
    List,
    FixedSizeList(usize),
    Dictionary,
    /// Unions, run-end arrays, list views and types with no bytes. The device has only their row
    /// numbers, and the host gathers them by those.
    OnHost,
}

impl Kind {
    pub fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::Struct(_) => Self::Struct,
            DataType::List(_) | DataType::LargeList(_) | DataType::Map(..) => Self::List,
            DataType::FixedSizeList(_, size) => Self::FixedSizeList(*size as usize),
            DataType::Dictionary(..) => Self::Dictionary,
            other => Storage::of(other).map_or(Self::OnHost, Self::Flat),
        }
    }
}

/// One array in a column's type.
#[derive(Debug, Clone)]
pub(crate) struct Node {
    /// Its column on the device.
    pub id: usize,
    pub field: FieldRef,
    pub(super) kind: Kind,
    pub(super) children: Vec<Node>,
}

impl Node {
    /// The tree of a field, numbered depth first from `next_id`, which it advances.
    pub fn new(field: &FieldRef, next_id: &mut usize) -> Self {
        let (id, kind) = (*next_id, Kind::of(field.data_type()));
        *next_id += 1;
        let fields = match kind {
            Kind::Struct | Kind::List | Kind::FixedSizeList(_) => children(field.data_type()),
            _ => Vec::new(),
        };
        let children = fields.iter().map(|child| Self::new(child, next_id));
        Self {
            id,
            field: Arc::clone(field),
            kind,
            children: children.collect(),
        }
    }

    /// The nodes of the tree, in the order of their numbers.
    pub fn flatten(&self) -> Vec<&Self> {
        let below = self.children.iter().flat_map(Self::flatten);
        [self].into_iter().chain(below).collect()
    }

    /// Visits each node of the tree, depth first, with the items that the rows of `array` have there.
    pub fn walk<'a>(&'a self, array: &ArrayRef, visit: &mut impl FnMut(&'a Self, &ArrayRef)) {
        visit(self, array);
        if !self.children.is_empty() {
            for (child, items) in self.children.iter().zip(children_of(array)) {
                child.walk(&items, visit);
            }
        }
    }

    /// Visits the buffers of this node's `array` that stay on the host after an upload.
    pub fn host_buffers(
        &self,
        array: &ArrayRef,
        keeps_text: bool,
        visit: &mut impl FnMut(&Buffer),
    ) {
        fn all(data: &ArrayData, visit: &mut impl FnMut(&Buffer)) {
            data.buffers().iter().for_each(&mut *visit);
            data.child_data().iter().for_each(|child| all(child, visit));
        }
        match (self.kind, Views::of(array)) {
            (Kind::Dictionary, _) => all(&array.as_any_dictionary().values().to_data(), visit),
            (Kind::OnHost, _) => all(&array.to_data(), visit),
            (_, Some(views)) if keeps_text => views.buffers.iter().for_each(visit),
            _ => {}
        }
    }
}

/// The children that the device holds too, cut to the items of the array's own rows.
pub(super) fn children_of(array: &dyn Array) -> Vec<ArrayRef> {
    let own_items = |all: &dyn Array| {
        let items = ListOffsets::of(array).items();
        vec![all.slice(items.start, items.len())]
    };
    match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().to_vec(),
        DataType::List(_) => own_items(array.as_list::<i32>().values()),
        DataType::LargeList(_) => own_items(array.as_list::<i64>().values()),
        DataType::Map(..) => own_items(array.as_map().entries()),
        DataType::FixedSizeList(..) => vec![Arc::clone(array.as_fixed_size_list().values())],
        _ => Vec::new(),
    }
}

/// The offsets of an array of [`Kind::List`].
pub(super) enum ListOffsets<'a> {
    Small(&'a [i32]),
    Large(&'a [i64]),
}

impl<'a> ListOffsets<'a> {
    pub fn of(list: &'a dyn Array) -> Self {
        match list.data_type() {
            DataType::List(_) => Self::Small(list.as_list().value_offsets()),
            DataType::LargeList(_) => Self::Large(list.as_list().value_offsets()),
            _ => Self::Small(list.as_map().value_offsets()),
        }
    }

    pub fn width(&self) -> usize {
        match self {
            Self::Small(_) => 4,
            Self::Large(_) => 8,
        }
    }

    fn items(&self) -> Range<usize> {
        match self {
            Self::Small(offsets) => offsets[0] as usize..offsets[offsets.len() - 1] as usize,
            Self::Large(offsets) => offsets[0] as usize..offsets[offsets.len() - 1] as usize,
        }
    }
}
