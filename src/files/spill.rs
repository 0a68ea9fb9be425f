//! Where sorted runs wait when memory is short.

use std::env;
use std::path::{Path, PathBuf};

use datafusion::common::Result;
use datafusion::common::config::SpillCompression;
use rustix::fs::{Access, access, statfs};
use rustix::process::{Resource, getrlimit, setrlimit};

use super::location::in_path;
use super::memory::MemoryPlan;
use super::work_folder::WorkFolder;

/// `TMPFS_MAGIC` and `RAMFS_MAGIC`. A spill there would free no memory.
const IN_MEMORY: [u32; 2] = [0x0102_1994, 0x8584_58f6];

const MAX_NAMES: usize = 256;

/// Emptied when it is opened, and removed when it drops.
pub struct SpillFolder {
    folder: WorkFolder,
    free_bytes: u64,
}

impl SpillFolder {
    /// Takes the first folder that is on a disk: `TMPDIR`, the one `beside` the target, `/var/tmp`.
    pub fn open(target: &str, beside: Option<&Path>) -> Result<Self> {
        let chosen = env::var_os("TMPDIR").map(PathBuf::from);
        let candidates = chosen
            .into_iter()
            .chain(beside.map(Into::into))
            .chain(["/var/tmp".into()]);
        let is_disk =
            |path: &PathBuf| statfs(path).is_ok_and(|it| !IN_MEMORY.contains(&(it.f_type as u32)));
        let mut usable = candidates.filter(|path| access(path, Access::WRITE_OK).is_ok());
        let parent = usable.find(is_disk).unwrap_or_else(env::temp_dir);
        let claim = |attempt: usize| {
            WorkFolder::claim(WorkFolder::path_for(
                &parent,
                "spill",
                format!("{attempt} {target}"),
            ))
        };
        let open = || {
            // Another container or another store may have a target of the same name.
            let folder = (1..MAX_NAMES).fold(claim(0), |claimed, attempt| {
                claimed.or_else(|_| claim(attempt))
            })?;
            folder.clear()?;
            let disk = statfs(&parent)?;
            Ok(Self {
                folder,
                free_bytes: disk.f_bavail * disk.f_bsize as u64,
            })
        };
        open().map_err(in_path(&parent))
    }

    pub fn path(&self) -> &Path {
        &self.folder.path
    }

    /// Compression is slow, so it is only for runs that could fill the disk.
    pub fn compression(&self, memory: &MemoryPlan) -> SpillCompression {
        match memory.data_bytes as u64 > self.free_bytes / 2 {
            true => SpillCompression::Lz4Frame,
            false => SpillCompression::Uncompressed,
        }
    }
}

impl Drop for SpillFolder {
    fn drop(&mut self) {
        // The tasks of a cancelled sort may still be creating or removing files.
        (0..10).find_map(|_| self.folder.clear().ok());
    }
}

/// DataFusion keeps every run's file open, and a process often starts with room for only 1,024.
pub fn allow_open_files(memory: &MemoryPlan) {
    let mut limit = getrlimit(Resource::Nofile);
    if limit
        .current
        .is_some_and(|files| memory.spilled_runs() as u64 > files / 8)
    {
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit).ok();
    }
}
