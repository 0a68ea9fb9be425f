//! A hidden local folder, in which the files of a write wait until all are whole.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempDir};

/// Dropping it removes the folder. Every method blocks.
pub struct Staging {
    folder: TempDir,
    target: PathBuf,
}

impl Staging {
    /// Creates the folder beside `target`, where readers of the target do not look.
    ///
    /// It goes inside the target if that is a mount point, or if its parent is read-only.
    pub fn for_target(target: &Path) -> io::Result<Self> {
        // If the target is a symbolic link, write to what it points at.
        let target = target.canonicalize().unwrap_or_else(|_| target.into());
        let parent = target.parent().unwrap_or(&target);
        fs::create_dir_all(parent)?;
        let device = |path: &Path| Some(path.metadata().ok()?.dev());
        let mut hidden = tempfile::Builder::new();
        hidden.prefix(".").suffix(".partial");
        hidden.permissions(Permissions::from_mode(0o700));
        let folder = match target.is_dir() {
            false => hidden.tempdir_in(parent)?,
            true if device(parent) != device(&target) => hidden.tempdir_in(&target)?,
            true => (hidden.tempdir_in(parent)).or_else(|_| hidden.tempdir_in(&target))?,
        };
        Ok(Self { folder, target })
    }

    /// Where file `number` waits. With no extension, no pattern for data matches it.
    pub fn path(&self, number: usize) -> PathBuf {
        self.folder.path().join(number.to_string())
    }

    /// Puts the one file in place of the target, with that file's owner and mode.
    pub fn replace_file(self) -> io::Result<()> {
        let new = File::open(self.path(0))?;
        copy_access(&self.target.metadata()?, &new)?;
        // The old file may be the only other copy of these rows.
        new.sync_all()?;
        fs::rename(self.path(0), &self.target)
    }

    /// Moves each file to its name under the target. A new target appears in one step.
    pub fn publish(self, names: &[PathBuf], is_cancelled: impl Fn() -> bool) -> io::Result<()> {
        let tree = self.folder.path().join("tree");
        for (number, name) in names.iter().enumerate() {
            let name = tree.join(name);
            fs::create_dir_all(name.parent().unwrap_or(&tree))?;
            fs::rename(self.path(number), name)?;
        }
        let mut moved = vec![];
        let outcome = merge(&tree, &self.target, &mut moved, &is_cancelled);
        for path in moved.iter().filter(|_| outcome.is_err()) {
            fs::remove_file(path)
                .or_else(|_| fs::remove_dir_all(path))
                .ok();
        }
        outcome
    }
}

/// Gives `new` the owner and the mode of `old`.
pub fn copy_access(old: &Metadata, new: &File) -> io::Result<()> {
    // Only root may give a file away, but anyone may pass it to a group of theirs.
    fchown(new, Some(old.uid()), Some(old.gid()))
        .or_else(|_| fchown(new, None, Some(old.gid())))
        .ok();
    new.set_permissions(old.permissions())
}

/// Moves `from` to `to`, as whole folders wherever `to` lacks them.
fn merge(
    from: &Path,
    to: &Path,
    moved: &mut Vec<PathBuf>,
    is_cancelled: &dyn Fn() -> bool,
) -> io::Result<()> {
    if is_cancelled() {
        return Err(io::Error::other("the write was cancelled"));
    }
    if !to.is_dir() {
        match fs::rename(from, to) {
            Ok(()) => {
                moved.push(to.into());
                return Ok(());
            }
            // A folder in the path is a symbolic link to another file system.
            Err(error) if error.kind() == ErrorKind::CrossesDevices && from.is_file() => {
                let copy = NamedTempFile::new_in(to.parent().unwrap_or(to))?;
                fs::copy(from, copy.path())?;
                copy.persist(to)?;
                moved.push(to.into());
                return Ok(());
            }
            Err(error) if error.kind() == ErrorKind::CrossesDevices => fs::create_dir(to)?,
            // Another write has just made it.
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
            Err(error) => return Err(error),
        }
    }
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        merge(
            &entry.path(),
            &to.join(entry.file_name()),
            moved,
            is_cancelled,
        )?;
    }
    Ok(())
}
