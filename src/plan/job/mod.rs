//! Work that DataFusion's operators and the engine can both do.

mod layout;
mod stock;

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef};

use crate::engine::{SortKey, SortSpec, Window, WindowFunction};
use crate::policy::CpuReason;
pub use layout::{Layout, all_columns, column_index, select};
pub use stock::{Stock, is_exchange};

/// What a run of operators computes, in terms of its input.
#[derive(Clone, Debug)]
pub struct Job {
    /// The operators. The engine's output stands in for that of the topmost.
    pub stock: Stock,
    pub kind: Kind,
    pub ordering: LexOrdering,
    pub fetch: Option<usize>,
    /// The output columns, less those that `window` appends.
    pub outputs: Vec<PhysicalExprRef>,
    /// The column of each `Shift` function is an index into `shifted`.
    pub window: Option<Window>,
    pub shifted: Vec<PhysicalExprRef>,
    /// In place of the session's, for the engine's output.
    pub batch_size: Option<usize>,
    /// Another branch of the plan has a join that cannot spill.
    pub is_beside_join: bool,
}

/// The job of an operator, or the reason why the GPU has none for it.
pub type Attempt = Result<Job, CpuReason>;

/// How DataFusion's operators go about a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Sort,
    /// They merge partitions that are each sorted.
    Merge,
    /// They keep the first rows of each group, in a hash table.
    FirstOfGroups,
}

impl Job {
    /// A job that returns whole input rows in order.
    pub fn new(stock: Stock, kind: Kind, ordering: LexOrdering) -> Self {
        Self {
            outputs: all_columns(&stock.input().schema()),
            stock,
            kind,
            ordering,
            fetch: None,
            window: None,
            shifted: vec![],
            batch_size: None,
            is_beside_join: false,
        }
    }

    /// The same job under another limit, if each of its operators can take one.
    pub fn with_fetch(&self, fetch: Option<usize>) -> Option<Self> {
        let stock = self.stock.with_fetch(fetch)?;
        self.window.is_none().then(|| Self {
            stock,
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

    /// The job in the engine's terms. Fails if the GPU cannot take it.
    pub fn for_engine(&self) -> Result<(Arc<Layout>, SortSpec)> {
        let keys = self.ordering.iter().map(|key| key.expr.clone());
        let others: Vec<_> = keys.chain(self.shifted.iter().cloned()).collect();
        let (input, output) = (self.stock.input().schema(), self.stock.top().schema());
        let (layout, positions) = Layout::new(input, &output, &self.outputs, &others)?;
        let (key_positions, shifted_positions) = positions.split_at(self.ordering.len());

        let keys = self.ordering.iter().zip(key_positions);
        let keys = keys.map(|(key, &column)| SortKey {
            column,
            options: key.options,
        });
        let mut spec = SortSpec::new(layout.schema().clone(), keys.collect());
        spec.output_columns = self.outputs.len();
        spec.limit = self.fetch;
        spec.window = self.window.clone();
        for (_, function) in spec.window.iter_mut().flat_map(|w| &mut w.functions) {
            if let WindowFunction::Shift { column, .. } = function {
                *column = shifted_positions[*column];
            }
        }
        spec.check()?;
        // A later DataFusion may give an operator a column that we know nothing of.
        let ours = spec.output_schema();
        if ours.fields() != output.fields() {
            return internal_err!("the GPU would give the columns {ours}, not {output}");
        }
        Ok((Arc::new(layout), spec))
    }
}
