//! Describes a chain of DataFusion's operators as one sort that the engine can do.

mod engine_columns;
mod replaced;

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef};

use crate::engine::{SortKey, SortSpec, Window, WindowFunction};
use crate::policy::CpuReason;
pub use engine_columns::{EngineColumns, all_columns, column_index, select};
pub use replaced::{ReplacedOperators, is_exchange};

/// The operators that one `GpuSortExec` replaces, and what they compute from their input.
#[derive(Clone, Debug)]
pub struct SortRewrite {
    /// The engine's output stands in for that of the topmost.
    pub replaced: ReplacedOperators,
    pub kind: RewriteKind,
    pub ordering: LexOrdering,
    pub fetch: Option<usize>,
    /// The output columns, less those that `window` appends.
    pub outputs: Vec<PhysicalExprRef>,
    /// The column of each `Shift` function is an index into `shifted`.
    pub window: Option<Window>,
    pub shifted: Vec<PhysicalExprRef>,
    /// Overrides the session's batch size for the engine's output.
    pub batch_size: Option<usize>,
    /// Another branch of the plan has a join that cannot spill.
    pub is_beside_join: bool,
}

/// The rewrite of an operator, or the reason why it has none.
pub type Attempt = Result<SortRewrite, CpuReason>;

/// What the replaced operators do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RewriteKind {
    Sort,
    /// They merge partitions that are each sorted.
    Merge,
    /// They keep the first rows of each group, in a hash table.
    FirstOfGroups,
}

impl SortRewrite {
    /// A rewrite that returns whole input rows in order.
    pub fn new(replaced: ReplacedOperators, kind: RewriteKind, ordering: LexOrdering) -> Self {
        Self {
            outputs: all_columns(&replaced.input().schema()),
            replaced,
            kind,
            ordering,
            fetch: None,
            window: None,
            shifted: vec![],
            batch_size: None,
            is_beside_join: false,
        }
    }

    /// The same rewrite with another limit, if each of its operators can take one.
    pub fn with_fetch(&self, fetch: Option<usize>) -> Option<Self> {
        let replaced = self.replaced.with_fetch(fetch)?;
        self.window.is_none().then(|| Self {
            replaced,
            fetch,
            ..self.clone()
        })
    }

    /// `self`, if the engine takes its types. Otherwise the reason names `function`.
    pub fn if_supported(self, function: &str) -> Attempt {
        match self.for_engine() {
            Ok(_) => Ok(self),
            Err(_) => Err(CpuReason::unsupported(function, "for these types")),
        }
    }

    /// The columns and the sort to give the engine. Fails if the GPU cannot do it.
    pub fn for_engine(&self) -> Result<(Arc<EngineColumns>, SortSpec)> {
        let keys = self.ordering.iter().map(|key| key.expr.clone());
        let others: Vec<_> = keys.chain(self.shifted.iter().cloned()).collect();
        let (input, output) = (self.replaced.input().schema(), self.replaced.top().schema());
        let (engine_columns, positions) =
            EngineColumns::new(input, &output, &self.outputs, &others)?;
        let (key_positions, shifted_positions) = positions.split_at(self.ordering.len());

        let keys = self.ordering.iter().zip(key_positions);
        let keys = keys.map(|(key, &column)| SortKey {
            column,
            options: key.options,
        });
        let mut spec = SortSpec::new(engine_columns.schema().clone(), keys.collect());
        spec.output_columns = self.outputs.len();
        spec.limit = self.fetch;
        spec.window = self.window.clone();
        for (_, function) in spec.window.iter_mut().flat_map(|w| &mut w.functions) {
            if let WindowFunction::Shift { column, .. } = function {
                *column = shifted_positions[*column];
            }
        }
        spec.check()?;
        // A later version of DataFusion may add an output column to one of these operators.
        let ours = spec.output_schema();
        if ours.fields() != output.fields() {
            return internal_err!("the GPU would give the columns {ours}, not {output}");
        }
        Ok((Arc::new(engine_columns), spec))
    }
}
