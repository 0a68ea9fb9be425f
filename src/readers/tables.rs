//! Tables over files: those that a query names in quotes, and those of `CREATE EXTERNAL TABLE`.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Weak};

use arrow::datatypes::DataType;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory, UrlTableFactory};
use datafusion::common::{Result, internal_datafusion_err, plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::FileFormatFactory;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::datasource::listing_table_factory::ListingTableFactory;
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;
use datafusion::object_store::{ObjectMeta, ObjectStoreExt};
use parking_lot::RwLock;

use super::format::{FileName, FormatFactory, FormatKind};
use super::listing;
use super::range_index_view::with_range_index;
use crate::parquet::notes::dictionary;

/// Opens `FROM 'path'`.
#[derive(Debug)]
pub struct NamedFiles(Weak<RwLock<SessionState>>);

impl NamedFiles {
    pub fn new(state: Weak<RwLock<SessionState>>) -> Self {
        Self(state)
    }
}

#[async_trait]
impl UrlTableFactory for NamedFiles {
    /// This is asked about every name that is not a table's, even one that is being created.
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let state = self.0.upgrade().map(|state| state.read().clone());
        let state = state.ok_or_else(|| internal_datafusion_err!("the session has ended"))?;
        let is_path = name.contains('/') || FileName::of(name, &state).is_some();
        let is_word = !is_path && !name.contains('.');
        let literal = std::path::Path::new(name)
            .exists()
            .then(|| listing::literally(name));
        let root = match ListingTableUrl::parse(literal.unwrap_or_else(|| Ok(name.into()))?) {
            Err(_) if is_word => return Ok(None),
            root => root?,
        };
        let files = listing::files(&state, &root).await?;
        // A bare word is more likely a table than a folder, unless the folder has a file at its top
        // level.
        let is_near = |file: &ObjectMeta| root.contains(&file.location, true);
        match files.is_empty() {
            true if is_path => {
                Err(io::Error::new(ErrorKind::NotFound, format!("no file matches '{name}'")).into())
            }
            true => Ok(None),
            false if !is_word => open(name, root, files, &state).await.map(Some),
            false if files.iter().any(is_near) => Ok(open(name, root, files, &state).await.ok()),
            false => Ok(None),
        }
    }
}

async fn open(
    name: &str,
    root: ListingTableUrl,
    mut files: Vec<ObjectMeta>,
    state: &SessionState,
) -> Result<Arc<dyn TableProvider>> {
    let kind = common_kind(name, &files, state)?;
    files.retain(|file| file.location.as_ref().ends_with(&kind.ending) && file.size > 0);
    // JSON has nothing to write for no rows.
    if files.is_empty() && FormatKind::of(&kind.extension) != Some(FormatKind::Json) {
        return plan_err!("'{name}' is empty");
    }
    let factory = match FormatKind::of(&kind.extension) {
        Some(ours) => {
            Some(Arc::new(FormatFactory::new(&kind.extension, ours).under(vec![root.clone()])) as _)
        }
        None => state.get_file_format_factory(&kind.extension),
    };
    let factory: Arc<dyn FileFormatFactory> =
        factory.ok_or_else(|| internal_datafusion_err!("no reader for {name}"))?;
    let compression = kind
        .compression
        .map(|codec| ("format.compression".into(), codec.to_string()));
    let format = factory.create(state, &HashMap::from_iter(compression))?;
    let store = state.runtime_env().object_store(&root)?;
    let schema = format.infer_schema(state, &store, &files).await?;

    let mut partitions = listing::partition_names(&root, &files)?;
    // Polars and DuckDB can store a partition's columns in its files too.
    if partitions.iter().all(|name| schema.index_of(name).is_ok()) {
        partitions.clear();
    }
    listing::check_partitions(&root, &files, &partitions)?;
    let text = dictionary(&DataType::UInt16, &DataType::Utf8);
    let options = ListingOptions::new(format)
        .with_file_extension(kind.ending)
        .with_table_partition_cols(
            partitions
                .into_iter()
                .map(|name| (name, text.clone()))
                .collect(),
        );
    let config =
        ListingTableConfig::new(listing::without_pattern(&root)?).with_listing_options(options);
    with_range_index(ListingTable::try_new(config.with_schema(schema))?, state)
}

/// The one kind of data among `files`. Others, such as a README, are no data.
fn common_kind(name: &str, files: &[ObjectMeta], state: &SessionState) -> Result<FileName> {
    let mut kinds = files
        .iter()
        .filter_map(|file| FileName::of(file.location.as_ref(), state));
    let first = kinds.next().ok_or_else(|| {
        plan_datafusion_err!(
            "'{}' has an unknown extension. Files open by name if they end in .parquet, .csv, \
             .tsv, .json, .ndjson, .jsonl or .arrow. For others, use CREATE EXTERNAL TABLE … \
             STORED AS",
            files[0].location.filename().unwrap_or(name)
        )
    })?;
    if let Some(bare) = files.iter().find(|file| listing::is_bare_data(file)) {
        return plan_err!(
            "/{} has no extension. To read it too, use CREATE EXTERNAL TABLE … STORED AS, and to \
             skip it, a pattern such as '**/*{}'",
            bare.location,
            first.ending
        );
    }
    match kinds.find(|kind| kind.ending != first.ending) {
        None => Ok(first),
        Some(FileName { ending, .. }) => plan_err!(
            "'{name}' holds both {0} and {ending} files. Choose with a pattern, such as '**/*{0}'",
            first.ending
        ),
    }
}

/// Has DataFusion's factory make the table, with a format that knows the table's locations.
#[derive(Debug)]
pub struct ExternalTables {
    /// `None` for a name that DataFusion does not know, such as TSV.
    pub builtin: Option<Arc<dyn TableProviderFactory>>,
}

#[async_trait]
impl TableProviderFactory for ExternalTables {
    async fn create(
        &self,
        session: &dyn Session,
        command: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        let builtin = self
            .builtin
            .clone()
            .unwrap_or_else(|| Arc::new(ListingTableFactory::new()));
        let extension = command.file_type.to_lowercase();
        let state = session.as_any().downcast_ref::<SessionState>();
        let (Some(state), Some(kind), false) =
            (state, FormatKind::of(&extension), command.unbounded)
        else {
            return builtin.create(session, command).await;
        };
        let roots = command.locations.iter().map(ListingTableUrl::parse);
        let roots = roots.collect::<Result<Vec<_>>>()?;
        let (mut command, mut listings) = (command.clone(), vec![]);
        for (root, location) in roots.iter().zip(&mut command.locations) {
            let files = listing::files(session, root).await?;
            let store = session.runtime_env().object_store(root)?;
            let is_sparks = store
                .head(&root.prefix().clone().join("_SUCCESS"))
                .await
                .is_ok();
            if let Some(pattern) = pattern_for(root, &files, &extension, is_sparks)?
                && !location.contains("://")
            {
                *location = format!("{}/{pattern}", location.trim_end_matches('/'));
            }
            listings.push(files);
        }
        let mut state = state.clone();
        let factory = FormatFactory::new(&extension, kind).under(roots.clone());
        state.register_file_format(Arc::new(factory), true)?;
        let table = builtin.create(&state, &command).await?;
        if let Some(table) = table.downcast_ref::<ListingTable>() {
            let partitions = table.options().table_partition_cols.iter();
            let names = Vec::from_iter(partitions.map(|(name, _)| name.clone()));
            for (root, mut files) in roots.iter().zip(listings) {
                files.retain(|file| FileName::of(file.location.as_ref(), &state).is_some());
                listing::check_partitions(root, &files, &names)?;
            }
        }
        Ok(table)
    }
}

/// The pattern with which DataFusion finds just these `files` in the folder `root`, if it needs one.
fn pattern_for(
    root: &ListingTableUrl,
    files: &[ObjectMeta],
    extension: &str,
    is_sparks: bool,
) -> Result<Option<String>> {
    if let Some(missed) = files
        .iter()
        .find(|file| !root.contains(&file.location, false))
    {
        return plan_err!(
            "the pattern of a LOCATION cannot match the `=` in /{}. Name the folder",
            missed.location
        );
    }
    let is_usual = |file: &ObjectMeta| file.location.extension() == Some(extension);
    // DataFusion's own `*.extension` matches neither of these.
    let is_odd = |file: &ObjectMeta| {
        let has_equals = file
            .location
            .filename()
            .is_some_and(|name| name.contains('='));
        listing::is_bare_data(file) || (has_equals && is_usual(file))
    };
    let is_partitioned = listing::partition_names(root, files).is_ok_and(|names| !names.is_empty());
    Ok(match root.is_folder() && root.get_glob().is_none() {
        true if files.iter().any(is_odd) => Some("*".into()),
        // It would take `_SUCCESS` for a file that lacks the partitions.
        true if is_sparks && is_partitioned && files.iter().all(is_usual) => {
            Some(format!("*.{extension}"))
        }
        _ => None,
    })
}
