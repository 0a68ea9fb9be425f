//! Runs the steps of a window over one table.
//!
//! A function gives either a new column of the table, such as a sum, or for each result the number of a
//! row of its argument, such as `lag`. The gather then fetches that row, so the type does not matter.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{Field, Schema};

use super::frames::Frames;
use super::functions::{Destination, FramedRows};
use super::kernels::{Total, WindowKernels, window_program};
use super::sorted::{Groups, SortedTable};
use crate::columns::{ComputedColumn, DeviceTable, Node, OutputColumn};
use crate::device::{DeviceBuffer, DevicePtr, Stream};
use crate::engine::layout::DeviceLayout;
use crate::engine::order::{Permutation, bitmap_threads, sort_rows};
use crate::engine::sort_key::SortKey;
use crate::engine::window_spec::{
    FrameBound, FunctionKind, Step, Window, WindowFunction, WindowRows,
};
use crate::keys::{FloatOrder, Key};
use crate::{Error, Result};

type Numbers = Arc<DeviceBuffer<u32>>;

/// The rows that follow the table's own, so that a default is gathered like any other value: one of
/// nulls, and then one for each function that has a default.
pub(in crate::engine) fn default_rows(
    schema: &Schema,
    window: &Window,
) -> Result<Vec<RecordBatch>> {
    let fields = schema.fields().iter();
    let fields = fields.map(|field| Field::clone(field).with_nullable(true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let nulls = Vec::from_iter(
        schema
            .fields()
            .iter()
            .map(|field| new_null_array(field.data_type(), 1)),
    );
    let mut rows = vec![nulls.clone()];
    for function in window.functions() {
        if let (
            FunctionKind::Nth {
                default: Some(default),
                ..
            },
            Some(column),
        ) = (&function.kind, function.argument)
        {
            rows.push_mut(nulls.clone())[column] = Arc::clone(default);
        }
    }
    let batches = rows
        .into_iter()
        .map(|row| RecordBatch::try_new(Arc::clone(&schema), row));
    Ok(batches.collect::<Result<_, _>>()?)
}

/// Returns the rows that come out, and a column for each function. It adds columns to `table`.
pub(in crate::engine) fn evaluate(
    stream: &Stream,
    table: &mut DeviceTable,
    layout: &DeviceLayout,
    window: &Window,
    permutation: Permutation,
) -> Result<(Permutation, Vec<OutputColumn>)> {
    let mut evaluation = Evaluation {
        stream,
        kernels: WindowKernels::load(stream.device(), window_program())?,
        layout,
        window,
        permutation,
        groups: None,
        results: Vec::new(),
        next_default_row: table.rows as u32 + 1,
    };
    if let WindowRows::Groups(keys) = window.rows {
        let groups = evaluation
            .sorted(table)?
            .groups(&layout.keys[..keys], &[])?;
        evaluation.groups = Some((Vec::new(), Vec::new(), groups));
    }
    for (index, step) in window.steps.iter().enumerate() {
        match step {
            Step::Sort(keys) => evaluation.sort(table, keys)?,
            Step::Function(function) => {
                evaluation.add(table, function, &window.steps[index + 1..])?
            }
        }
    }
    evaluation.finish(table)
}

/// The results of one function.
struct Results {
    /// The column that has them.
    column: Node,
    source: Source,
    /// Whether they are indexed by row, for a later step. Otherwise it is by frame.
    is_by_row: bool,
}

enum Source {
    /// The column has one for each index.
    Computed,
    /// These rows of the column.
    Rows(Numbers),
    /// The column has the offsets of lists, whose items are these rows of another.
    Lists(Node, Numbers),
}

enum Output {
    Column(ComputedColumn),
    Rows(DeviceBuffer<u32>),
    Lists(ComputedColumn, Numbers),
}

struct Evaluation<'a> {
    stream: &'a Stream,
    kernels: WindowKernels,
    layout: &'a DeviceLayout,
    window: &'a Window,
    permutation: Permutation,
    /// The latest, with the keys of their partitions and of their peers. Most functions share them.
    groups: Option<(Vec<SortKey>, Vec<SortKey>, Groups)>,
    results: Vec<Results>,
    next_default_row: u32,
}

impl Evaluation<'_> {
    fn is_grouped(&self) -> bool {
        matches!(self.window.rows, WindowRows::Groups(_))
    }

    fn sorted<'a>(&'a self, table: &'a DeviceTable) -> Result<SortedTable<'a>> {
        Ok(SortedTable {
            stream: self.stream,
            kernels: &self.kernels,
            table,
            order: self.permutation.rows().read_on(self.stream)?,
        })
    }

    /// A pushed column or an earlier result.
    fn node(&self, column: usize) -> &Node {
        let pushed = &self.layout.trees;
        (pushed.get(column)).unwrap_or_else(|| &self.results[column - pushed.len()].column)
    }

    fn keys(&self, keys: &[SortKey]) -> Vec<Key> {
        let key = |key: &SortKey| {
            self.layout.key(*key).cloned().unwrap_or_else(|| Key {
                column: self.node(key.column).id,
                data_type: self.node(key.column).field.data_type().clone(),
                options: key.options,
                floats: FloatOrder::Total,
            })
        };
        keys.iter().map(key).collect()
    }

    fn sort(&mut self, table: &DeviceTable, keys: &[SortKey]) -> Result<()> {
        // Groups have the same positions in every order that starts with their keys.
        if !self.is_grouped() {
            self.groups = None;
        }
        self.permutation = sort_rows(self.stream, table, &self.keys(keys))?;
        Ok(())
    }

    /// It finds the peers too if a later function needs them, so that the keys are read once.
    fn find_groups(
        &mut self,
        table: &DeviceTable,
        function: &WindowFunction,
        later: &[Step],
    ) -> Result<()> {
        let in_this_order = later.iter().map_while(|step| match step {
            Step::Function(later) => Some(&**later),
            Step::Sort(_) => None,
        });
        let order_by = (std::iter::once(function).chain(in_this_order))
            .find(|each| each.partition_by == function.partition_by && each.has_peers())
            .map_or(&[][..], |each| &each.order_by);
        let are_known = self.groups.as_ref().is_some_and(|(partitions, peers, _)| {
            *partitions == function.partition_by && (!function.has_peers() || peers == order_by)
        });
        if !are_known && !self.is_grouped() {
            self.groups = None;
            let keys = [&function.partition_by, order_by].map(|keys| self.keys(keys));
            let groups = self.sorted(table)?.groups(&keys[0], &keys[1])?;
            self.groups = Some((function.partition_by.clone(), order_by.to_vec(), groups));
        }
        Ok(())
    }

    fn groups(&self) -> &Groups {
        &self.groups.as_ref().expect("the groups have been found").2
    }

    fn add(
        &mut self,
        table: &mut DeviceTable,
        function: &WindowFunction,
        later: &[Step],
    ) -> Result<()> {
        self.find_groups(table, function, later)?;
        let own_column = self.layout.trees.len() + self.results.len();
        let is_read_later = later.iter().any(|step| step.reads(own_column));
        let is_sorted_later = later.iter().any(|step| matches!(step, Step::Sort(_)));
        let is_by_row = !self.is_grouped() && (is_read_later || is_sorted_later);
        let default_row = match function.kind {
            FunctionKind::Nth {
                default: Some(_), ..
            } => {
                self.next_default_row += 1;
                self.next_default_row - 1
            }
            _ => table.rows as u32,
        };

        let sorted = self.sorted(table)?;
        let places = if is_by_row {
            sorted.order
        } else {
            DevicePtr::NULL
        };
        let mut output = self.compute(Destination { sorted, places }, function, default_row)?;
        let argument = || self.argument(function).cloned();
        if let (Output::Rows(rows), true) = (&output, is_read_later) {
            let (column, width) = (
                argument()?.id,
                function.field.data_type().primitive_width().unwrap_or(0),
            );
            let places = DevicePtr::NULL;
            output = Output::Column(Destination { sorted, places }.copy_of(column, width, rows)?);
        }
        let mut added = |column| table.add_column(self.stream, &function.field, column);
        let (column, source) = match output {
            Output::Column(column) => (added(column)?, Source::Computed),
            Output::Rows(rows) => (argument()?, Source::Rows(rows.into())),
            Output::Lists(offsets, rows) => (added(offsets)?, Source::Lists(argument()?, rows)),
        };
        self.results.push(Results {
            column,
            source,
            is_by_row,
        });
        Ok(())
    }

    fn argument(&self, function: &WindowFunction) -> Result<&Node> {
        let column = function.argument.map(|column| self.node(column));
        column
            .ok_or_else(|| Error::Internal(format!("'{}' has no argument", function.field.name())))
    }

    fn frames(&self, sorted: SortedTable<'_>, function: &WindowFunction) -> Result<Frames> {
        if self.is_grouped() {
            return Frames::of_partitions(sorted, self.groups());
        }
        let mut frame = function.frame;
        for bound in &mut frame {
            if let FrameBound::Value { column, .. } = bound {
                *column = self.node(*column).id;
            }
        }
        Frames::of_rows(sorted, self.groups(), &self.keys(&function.order_by), frame)
    }

    fn compute(
        &self,
        to: Destination<'_>,
        function: &WindowFunction,
        default_row: u32,
    ) -> Result<Output> {
        if let FunctionKind::Ranking(ranking) = function.kind {
            return to.ranks(self.groups(), ranking).map(Output::Column);
        }
        let id = |column: usize| self.node(column).id;
        let valid_in = function.argument.filter(|_| function.skips_nulls);
        let read = &to
            .sorted
            .read_rows(valid_in.map(id), function.filter.map(id))?;
        let frames = &self.frames(to.sorted, function)?;
        let rows = FramedRows { to, frames, read };
        let sum = |total| {
            let Node { id, field, .. } = self.argument(function)?;
            rows.sum(total, (*id, field.data_type()), function.field.data_type())
        };
        match function.kind {
            FunctionKind::Ranking(_) | FunctionKind::Count => rows.count().map(Output::Column),
            FunctionKind::Sum => sum(Total::Sum).map(Output::Column),
            FunctionKind::Mean => sum(Total::Mean).map(Output::Column),
            FunctionKind::Nth { n, .. } => rows.nth(n, default_row).map(Output::Rows),
            FunctionKind::Quantile {
                fraction,
                rounds_up,
            } => rows
                .quantile(fraction, rounds_up, default_row)
                .map(Output::Rows),
            FunctionKind::Min | FunctionKind::Max => {
                let key = self.keys(function.best_last().as_slice()).remove(0);
                rows.last_by(key, default_row).map(Output::Rows)
            }
            FunctionKind::List => {
                let items = match read.0.as_ref().map(|marks| &marks.positions) {
                    Some(read) => {
                        // SAFETY: the order has a row for each position.
                        unsafe { to.sorted.take(to.sorted.order, read, read.len()) }?.into()
                    }
                    None => self.permutation.rows(),
                };
                Ok(Output::Lists(rows.list_offsets()?, items))
            }
        }
    }

    /// The frames that come out, unless those are the first so many, and their rows.
    fn kept(&self, sorted: SortedTable<'_>) -> Result<(Option<Numbers>, Numbers)> {
        // SAFETY: the order has a row for each position.
        let rows_at = |positions, len| unsafe { sorted.take(sorted.order, positions, len) };
        match self.window.rows {
            WindowRows::All | WindowRows::First(_) => Ok((None, self.permutation.rows())),
            WindowRows::Groups(_) => {
                let starts = &self.groups().partitions.positions;
                Ok((None, rows_at(starts, starts.len() - 1)?.into()))
            }
            WindowRows::TopRanks { function, max_rank } => {
                let Results {
                    column, is_by_row, ..
                } = &self.results[function];
                let ranks = sorted.table.computed_values(column).cast();
                let places = if *is_by_row {
                    sorted.order
                } else {
                    DevicePtr::NULL
                };
                let blocks = bitmap_threads(sorted.table.rows);
                // SAFETY: each row has a rank, and the bitmap a bit for each thread.
                let kept = sorted.marks(|to| unsafe {
                    (self.kernels).mark_top_ranks(
                        self.stream,
                        blocks,
                        ranks,
                        places,
                        max_rank,
                        sorted.rows(),
                        to,
                    )
                })?;
                let rows = rows_at(&kept.positions, kept.positions.len())?;
                Ok((Some(kept.positions.into()), rows.into()))
            }
        }
    }

    fn finish(mut self, table: &DeviceTable) -> Result<(Permutation, Vec<OutputColumn>)> {
        let (kept_frames, kept_rows) = self.kept(self.sorted(table)?)?;
        self.groups = None;
        let all_results = std::mem::take(&mut self.results);
        let (sorted, len) = (self.sorted(table)?, kept_rows.len());
        let is_in_order = kept_frames.is_none();
        let kept_frames = kept_frames.map_or_else(|| sorted.count_to(len).map(Arc::new), Ok)?;
        let column = |results: Results| {
            let indices = Arc::clone(if results.is_by_row {
                &kept_rows
            } else {
                &kept_frames
            });
            Ok(match results.source {
                Source::Computed => OutputColumn::rows(results.column, indices),
                Source::Lists(item, rows) => {
                    OutputColumn::rows(results.column, indices).with_items(item, rows)
                }
                Source::Rows(rows) if is_in_order && !results.is_by_row => {
                    OutputColumn::rows_or_defaults(results.column, rows)
                }
                Source::Rows(rows) => {
                    // SAFETY: there is a result for each row or frame that is kept.
                    let rows = unsafe { sorted.take(rows.read_on(self.stream)?, &indices, len) }?;
                    OutputColumn::rows_or_defaults(results.column, rows.into())
                }
            })
        };
        let columns = all_results.into_iter().map(column).collect::<Result<_>>()?;
        Ok((Permutation::new(kept_rows), columns))
    }
}
