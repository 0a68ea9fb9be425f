//! A hidden folder for one sort's files, which a later sort to the same target finds again.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

const LOCK: &str = "lock";

/// Held under a lock, which ends with the process. Dropping it removes the folder if that is empty.
pub struct WorkFolder {
    pub path: PathBuf,
    _lock: File,
}

impl WorkFolder {
    /// The folder in `parent` for the sorts to `target`.
    pub fn path_for(parent: &Path, purpose: &str, target: impl AsRef<Path>) -> PathBuf {
        let hash = blake3::hash(target.as_ref().as_os_str().as_bytes()).to_hex();
        parent.join(format!(".{purpose}-{hash:.16}.partial"))
    }

    /// Creates the folder, or takes it over with whatever a killed sort left in it.
    pub fn claim(path: PathBuf) -> io::Result<Self> {
        match DirBuilder::new().mode(0o700).create(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => created?,
        }
        // Anyone can predict the name, and the parent may be `/tmp`.
        let (folder, user) = (
            path.symlink_metadata()?,
            rustix::process::geteuid().as_raw(),
        );
        let is_shared = path.join("..").metadata()?.mode() & 0o1002 == 0o1002;
        if !folder.is_dir() || (is_shared && folder.uid() != user) {
            return Err(io::Error::new(
                ErrorKind::PermissionDenied,
                "it belongs to another user",
            ));
        }
        let lock = File::create(path.join(LOCK))?;
        match lock.try_lock() {
            // Its last holder removes the file before it lets go.
            Ok(()) if lock.metadata()?.nlink() > 0 => Ok(Self { path, _lock: lock }),
            Err(TryLockError::Error(error)) => Err(error),
            _ => Err(io::Error::new(
                ErrorKind::ResourceBusy,
                "another sort is writing to the same target",
            )),
        }
    }

    /// Removes all that is in it.
    pub fn clear(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            match entry.file_type()?.is_dir() {
                true => fs::remove_dir_all(entry.path())?,
                false if entry.file_name() == LOCK => {}
                false => fs::remove_file(entry.path())?,
            }
        }
        Ok(())
    }
}

impl Drop for WorkFolder {
    fn drop(&mut self) {
        fs::remove_file(self.path.join(LOCK)).ok();
        fs::remove_dir(&self.path).ok();
    }
}
