//! Installs the extension in a session.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableFunction;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::ensure_requirements::EnsureRequirements;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::prelude::SessionContext;

use super::devices::GpuDevices;
use super::limit::OffsetFenceRule;
use super::rule::{RestoreSortsRule, WindowAggregateRule, ZonedRangeRule};
use super::{GpuSortOptions, GpuSortRule};

/// Adds GPU sorting to a DataFusion session.
///
/// ```no_run
/// use datafusion::prelude::SessionContext;
/// use datafusion_gpu_sort::GpuSortExt;
///
/// let ctx = SessionContext::new().with_gpu_sort();
/// ```
pub trait GpuSortExt {
    /// Installs the optimizer rule, the `gpu_sort.*` settings and the `gpu_devices()` table.
    ///
    /// It starts no driver, and a second call changes nothing. On a builder, call it after
    /// `with_config`, `with_physical_optimizer_rules` and `with_query_planner`, which overwrite
    /// what it adds.
    #[must_use]
    fn with_gpu_sort(self) -> Self;
}

impl GpuSortExt for SessionStateBuilder {
    fn with_gpu_sort(mut self) -> Self {
        crate::device::guard_exit();

        let config = self.config().get_or_insert_default();
        let extensions = &mut config.options_mut().extensions;
        if extensions.get::<GpuSortOptions>().is_none() {
            extensions.insert(GpuSortOptions::default());
        }

        let rules = &mut self.physical_optimizers().get_or_insert_default().rules;
        if position(rules, &GpuSortRule).is_none() {
            add_rules(rules);
            let logical = self.optimizer().get_or_insert_default();
            logical.rules.push(Arc::new(WindowAggregateRule));
            #[cfg(feature = "parquet")]
            super::write::SinkKeeper::wrap(self.query_planner());
        }

        let devices = TableFunction::new(GpuDevices::NAME.into(), Arc::new(GpuDevices));
        let functions = self.table_functions().get_or_insert_default();
        functions.insert(GpuDevices::NAME.into(), Arc::new(devices));
        self
    }
}

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

fn position(rules: &[Rule], wanted: &dyn PhysicalOptimizerRule) -> Option<usize> {
    rules.iter().position(|rule| rule.name() == wanted.name())
}

fn add_rules(rules: &mut Vec<Rule>) {
    rules.insert(0, Arc::new(RestoreSortsRule));
    rules.insert(1, Arc::new(ZonedRangeRule));
    if let Some(placing_sorts) = position(rules, &EnsureRequirements::new()) {
        rules.insert(placing_sorts + 1, Arc::new(OffsetFenceRule::Remove));
        rules.insert(placing_sorts, Arc::new(OffsetFenceRule::Add));
    }
    // Last of the rewrites, so that DataFusion still checks what this one produces.
    let check = position(rules, &SanityCheckPlan::new()).unwrap_or(rules.len());
    rules.insert(check, Arc::new(GpuSortRule));
    // Before it, while a sort whose keys are not in the output is still a node of its own.
    #[cfg(feature = "parquet")]
    rules.insert(check, Arc::new(super::SortedParquetRule));
}

impl GpuSortExt for SessionContext {
    fn with_gpu_sort(self) -> Self {
        // In place, because catalogs such as `enable_url_table`'s point at this state.
        let shared = self.state_ref();
        let mut old = shared.write();
        let mut new = SessionStateBuilder::new_from_existing(old.clone())
            .with_session_id(self.session_id())
            .with_gpu_sort()
            .build();
        type State = SessionState;
        restore(&old, &mut new, State::scalar_functions, State::register_udf);
        restore(
            &old,
            &mut new,
            State::aggregate_functions,
            State::register_udaf,
        );
        restore(
            &old,
            &mut new,
            State::window_functions,
            State::register_udwf,
        );
        restore(
            &old,
            &mut new,
            State::higher_order_functions,
            State::register_higher_order_function,
        );
        *old = new;
        self
    }
}

/// Gives each name the function that it had in `old`.
///
/// A builder registers functions again in any order, so one that a user has overridden, and that
/// lives on under an alias, may take its name back. Each step here can only displace functions
/// that were registered later, so the loop ends.
fn restore<F, R>(
    old: &SessionState,
    new: &mut SessionState,
    functions: fn(&SessionState) -> &HashMap<String, Arc<F>>,
    register: fn(&mut SessionState, Arc<F>) -> R,
) {
    while let Some((_, displaced)) = functions(old).iter().find(|(name, function)| {
        !functions(new)
            .get(*name)
            .is_some_and(|now| Arc::ptr_eq(now, function))
    }) {
        register(new, displaced.clone());
    }
}
