//! Compiled kernels on disk. A missing, damaged or unwritable cache costs only a compile.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::LazyLock;

pub(crate) fn cache_folder() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("datafusion-gpu-sort"))
}

/// One entry: a checksum, then the binary.
pub(super) struct CacheEntry {
    folder: PathBuf,
    name: blake3::Hash,
    extension: &'static str,
}

impl CacheEntry {
    /// The entry in the user's cache folder, if they have one.
    pub fn new(name: blake3::Hash) -> Option<Self> {
        Self::with_extension(name, "")
    }

    /// The same for an entry that is no binary.
    pub fn with_extension(name: blake3::Hash, extension: &'static str) -> Option<Self> {
        Some(Self {
            folder: cache_folder()?,
            name,
            extension,
        })
    }

    fn path(&self) -> PathBuf {
        self.folder
            .join(self.name.to_string())
            .with_extension(self.extension)
    }

    fn checksum(&self, binary: &[u8]) -> [u8; 32] {
        blake3::keyed_hash(self.name.as_bytes(), binary).into()
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        let file = std::fs::read(self.path()).ok()?;
        let (checksum, binary) = file.split_first_chunk()?;
        (self.checksum(binary) == *checksum).then(|| binary.to_vec())
    }

    #[cfg(feature = "datafusion")]
    pub fn remove(&self) {
        std::fs::remove_file(self.path()).ok();
    }

    /// The file appears whole or not at all, so processes can race to write it.
    pub fn write(&self, binary: &[u8]) -> io::Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&self.checksum(binary))?;
        file.write_all(binary)?;
        file.persist(self.path())?;
        Ok(())
    }
}

/// An empty entry that says that this build's kernels are cached. The real entries are named after
/// the GPU and the compiler, so finding them would mean starting the driver.
fn marker() -> Option<CacheEntry> {
    CacheEntry::with_extension(source_hash(), "ready")
}

/// That of all kernels.
pub(super) fn source_hash() -> blake3::Hash {
    static HASH: LazyLock<blake3::Hash> = LazyLock::new(|| {
        let mut source = blake3::Hasher::new();
        for (_, text) in crate::kernels::FILES {
            source.update(text.as_bytes());
        }
        source.finalize()
    });
    *HASH
}

/// Whether this build's kernels have been cached, so that a GPU should open without a compile.
pub(crate) fn kernels_are_cached() -> bool {
    marker().and_then(|marker| marker.read()).is_some()
}

pub(crate) fn note_kernels_cached() {
    if !kernels_are_cached()
        && let Some(marker) = marker()
    {
        marker.write(&[]).ok();
    }
}

/// For when the GPU or the compiler turns out to be another.
#[cfg(feature = "datafusion")]
pub(crate) fn note_kernels_missing() {
    marker().inspect(CacheEntry::remove);
}

/// True once for each build of the kernels, or never if the cache cannot be written.
#[cfg(feature = "datafusion")]
pub(crate) fn is_first_advice() -> bool {
    let entry = CacheEntry::with_extension(source_hash(), "advised");
    entry.is_some_and(|entry| entry.read().is_none() && entry.write(&[]).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_entry_reads_as_missing_and_can_be_replaced() {
        let home = tempfile::tempdir().unwrap();
        let entry = CacheEntry {
            folder: home.path().join("cache"),
            name: blake3::hash(b"name"),
            extension: "",
        };
        assert_eq!(entry.read(), None);
        entry.write(b"binary").unwrap();
        let whole = std::fs::read(entry.path()).unwrap();
        for damaged in [&whole[..0], &whole[..whole.len() - 1], &whole[1..]] {
            std::fs::write(entry.path(), damaged).unwrap();
            assert_eq!(entry.read(), None);
        }
        entry.write(b"binary").unwrap();
        assert_eq!(entry.read().unwrap(), b"binary");
    }
}
