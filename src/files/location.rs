//! The object store and the path behind a name that a user gave.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, config_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::object_store::path::Path;
use datafusion::object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use crate::readers::listing;

const PARQUET_EXTENSIONS: [&str; 4] = ["parquet", "parq", "pq", "geoparquet"];

#[derive(Clone)]
pub struct Location {
    /// As the user wrote it.
    pub name: String,
    pub url: ListingTableUrl,
    pub store: Arc<dyn ObjectStore>,
}

impl Location {
    /// With `may_be_pattern`, a name that no local file has may hold `*`, `?` or `[`.
    pub fn open(name: &str, may_be_pattern: bool, runtime: &RuntimeEnv) -> Result<Self> {
        let is_url = name.contains("://");
        // Otherwise `a:b.parquet` would be a URL.
        let text = match is_url || name.starts_with('/') {
            _ if name.is_empty() => return config_err!("a source or a target needs a name"),
            true => name.to_string(),
            false => format!("./{name}"),
        };
        // A URL would drop `link/..` as text.
        let text = match format!("{text}/").rfind("/../").filter(|_| !is_url) {
            Some(at) => {
                let (parents, rest) = text.split_at(at + "/..".len());
                let parents = std::path::Path::new(parents);
                format!(
                    "{}{rest}",
                    parents.canonicalize().map_err(in_path(parents))?.display()
                )
            }
            None => text,
        };
        let url = match text.find('*').filter(|_| may_be_pattern && is_url) {
            // DataFusion sees patterns only in local paths.
            Some(star) => {
                let (folder, pattern) =
                    text.split_at(text[..star].rfind('/').map_or(0, |at| at + 1));
                ListingTableUrl::parse(folder)?.with_glob(pattern)?
            }
            None if may_be_pattern && !std::path::Path::new(name).exists() => {
                ListingTableUrl::parse(text)?
            }
            None => ListingTableUrl::parse(listing::literally(&text)?)?,
        };
        #[cfg(feature = "object-stores")]
        if runtime.object_store(&url).is_err() {
            runtime.register_object_store(url.as_ref(), store_from_environment(&url)?);
        }
        let store = runtime.object_store(&url)?;
        Ok(Self {
            name: name.into(),
            url,
            store,
        })
    }

    /// Where `path`, of this location's store, is on this machine.
    pub fn local(&self, path: &Path) -> Option<PathBuf> {
        (self.url.object_store() == ObjectStoreUrl::local_filesystem())
            .then(|| PathBuf::from(format!("/{path}")))
    }

    /// A name for `path`, of this location's store, that no other file has and that has no links.
    pub fn resolved(&self, path: &Path) -> PathBuf {
        match self.local(path) {
            Some(local) => resolved(&local),
            None => format!("{}{path}", self.url.object_store()).into(),
        }
    }

    /// The same, except that a link to a file stands for itself.
    pub fn entry(&self, path: &Path) -> PathBuf {
        let link = self.local(path).filter(|it| it.is_file());
        let in_folder = link.and_then(|it| Some(resolved(it.parent()?).join(it.file_name()?)));
        in_folder.unwrap_or_else(|| self.resolved(path))
    }

    /// Whether `file`, of this location's store, starts as Parquet does.
    pub async fn holds_parquet(&self, file: &ObjectMeta) -> Result<bool> {
        Ok(file.size > 4
            && matches!(
                &*self.store.get_range(&file.location, 0..4).await?,
                b"PAR1" | b"PARE"
            ))
    }

    /// The same location, by a name that leads through no link to a folder.
    pub fn without_links(&self) -> Result<Self> {
        let prefix = self.url.prefix();
        if self.local(prefix).is_none() {
            return Ok(self.clone());
        }
        let mut url = self
            .folder(&Path::from_absolute_path(self.entry(prefix))?)?
            .get_url()
            .clone();
        if let (false, Ok(mut segments)) = (self.url.is_collection(), url.path_segments_mut()) {
            segments.pop();
        }
        let url = ListingTableUrl::try_new(url, self.url.get_glob().clone())?;
        Ok(Self {
            url,
            ..self.clone()
        })
    }

    /// The folder `path` of this location's store.
    pub fn folder(&self, path: &Path) -> Result<ListingTableUrl> {
        let mut url = self.url.get_url().clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.clear().extend(path.parts()).push("");
        }
        ListingTableUrl::try_new(url, None)
    }
}

/// The absolute `path`, with no links in as much of it as exists.
pub fn resolved(path: &std::path::Path) -> PathBuf {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Ok(whole), _) => whole,
        (Err(_), Some((parent, name))) => resolved(parent).join(name),
        (Err(_), None) => path.into(),
    }
}

pub fn already_exists<T>(name: &str, remedy: &str) -> Result<T> {
    let message = format!("'{name}' already exists. {remedy}");
    Err(std::io::Error::new(std::io::ErrorKind::AlreadyExists, message).into())
}

pub fn has_parquet_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    (PARQUET_EXTENSIONS.iter()).any(|known| known.eq_ignore_ascii_case(extension))
}

/// An error of the file system, with the path that it was about.
pub fn in_path(path: &std::path::Path) -> impl Fn(std::io::Error) -> DataFusionError {
    move |error| std::io::Error::new(error.kind(), format!("{}: {error}", path.display())).into()
}

#[cfg(feature = "object-stores")]
fn store_from_environment(url: &ListingTableUrl) -> Result<Arc<dyn ObjectStore>> {
    use object_store::{ClientOptions, aws, gcp, http};
    let root = url.object_store();
    Ok(match url.scheme() {
        "s3" => Arc::new(
            aws::AmazonS3Builder::from_env()
                .with_url(root.as_str())
                .build()?,
        ),
        "gs" => Arc::new(
            gcp::GoogleCloudStorageBuilder::from_env()
                .with_url(root.as_str())
                .build()?,
        ),
        "http" | "https" => {
            let options = ClientOptions::new().with_allow_http(true);
            Arc::new(
                http::HttpBuilder::new()
                    .with_url(root.as_str())
                    .with_client_options(options)
                    .build()?,
            )
        }
        other => {
            return config_err!(
                "a URL starts with s3://, gs://, http:// or https://, not {other}://"
            );
        }
    })
}
