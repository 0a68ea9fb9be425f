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
use datafusion::object_store::ObjectMeta;
use parking_lot::RwLock;

use super::format::{FileName, FormatFactory, Kind};
use super::{listing, parquet};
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
        match open(name, &state).await {
            Ok(None) if is_path => {
                Err(io::Error::new(ErrorKind::NotFound, format!("no file matches '{name}'")).into())
            }
            Err(_) if !is_path && !name.contains('.') => Ok(None),
            opened => opened,
        }
    }
}

/// `None` if there is no such file.
async fn open(name: &str, state: &SessionState) -> Result<Option<Arc<dyn TableProvider>>> {
    let root = ListingTableUrl::parse(name)?;
    let mut files = listing::files(state, &root).await?;
    if files.is_empty() {
        return Ok(None);
    }
    let kind = common_kind(name, &files, state)?;
    files.retain(|file| file.location.as_ref().ends_with(&kind.ending) && file.size > 0);
    if files.is_empty() {
        return plan_err!("'{name}' is empty");
    }
    let factory = match Kind::of(&kind.extension) {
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
    let config = ListingTableConfig::new(root).with_listing_options(options);
    let table = |schema| Ok(Arc::new(ListingTable::try_new(config.with_schema(schema))?) as _);
    parquet::with_range_index(schema, state, table).map(Some)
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
    pub stock: Option<Arc<dyn TableProviderFactory>>,
}

#[async_trait]
impl TableProviderFactory for ExternalTables {
    async fn create(
        &self,
        session: &dyn Session,
        command: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        let stock = self
            .stock
            .clone()
            .unwrap_or_else(|| Arc::new(ListingTableFactory::new()));
        let extension = command.file_type.to_lowercase();
        let state = session.as_any().downcast_ref::<SessionState>();
        let (Some(state), Some(kind), false) = (state, Kind::of(&extension), command.unbounded)
        else {
            return stock.create(session, command).await;
        };
        let roots = command.locations.iter().map(ListingTableUrl::parse);
        let roots = roots.collect::<Result<Vec<_>>>()?;
        let mut listings = vec![];
        for root in &roots {
            listings.push(listing::files(session, root).await?);
        }
        let mut state = state.clone();
        let factory = FormatFactory::new(&extension, kind).under(roots.clone());
        state.register_file_format(Arc::new(factory), true)?;
        let table = stock.create(&state, command).await?;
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
