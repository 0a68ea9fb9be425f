//! Opens `FROM '/dev/stdin'`, which has no extension to tell its format.

use std::io::{self, BufRead, IsTerminal};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::catalog::{DynamicFileCatalog, TableProvider, UrlTableFactory};
use datafusion::common::{Result, TableReference, internal_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use datafusion_cli::object_storage::{StdinCarriesCommands, is_stdin_location};

/// The first bytes of each format. Anything else is CSV, whose reader finds the delimiter.
const SIGNATURES: [(&[u8], &str); 5] = [
    (b"PAR1\x15", "parquet"),
    (b"ARROW1\0", "arrow"),
    (b"\xff\xff\xff\xff", "arrow"),
    (b"{", "json"),
    (b"[{", "json"),
];

/// Call this before adding the readers, which would take the name for a file's.
pub fn register(ctx: &SessionContext) {
    let session = ctx.state_weak_ref();
    let tables = Arc::new(StdinTables {
        state: Box::new(move || Some(session.upgrade()?.read().clone())),
        extension: OnceLock::new(),
    });
    let catalogs = ctx.state().catalog_list().clone();
    ctx.register_catalog_list(Arc::new(DynamicFileCatalog::new(catalogs, tables)));
}

struct StdinTables {
    state: Box<dyn Fn() -> Option<SessionState> + Send + Sync>,
    /// Kept, since the first bytes can be seen only until the first query reads them.
    extension: OnceLock<&'static str>,
}

impl std::fmt::Debug for StdinTables {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("StdinTables")
    }
}

#[async_trait]
impl UrlTableFactory for StdinTables {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if !is_stdin_location(name) {
            return Ok(None);
        }
        let state = (self.state)().ok_or_else(|| internal_datafusion_err!("no session"))?;
        let has_statements = state.config().get_extension::<StdinCarriesCommands>();
        // `datafusion-cli` reads the input under this URL, or says why it holds no table.
        let extension = match has_statements.is_some() || io::stdin().is_terminal() {
            true => "csv",
            false => {
                let found = peek_extension()?;
                self.extension.get_or_init(|| found)
            }
        };
        let url = format!("stdin:///stdin.{extension}");
        let schema = state.schema_for_ref(TableReference::bare(url.as_str()))?;
        schema.table(&url).await
    }
}

fn peek_extension() -> io::Result<&'static str> {
    let mut stdin = io::stdin().lock();
    let start = stdin.fill_buf()?;
    let start = start
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(start)
        .trim_ascii_start();
    let found = SIGNATURES
        .iter()
        .find(|(bytes, _)| start.starts_with(bytes));
    Ok(found.map_or("csv", |(_, extension)| extension))
}
