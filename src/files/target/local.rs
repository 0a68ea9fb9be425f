//! A target on this machine. The new files wait in a work folder beside it, and one rename makes
//! them the target.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use datafusion::common::{Result, config_err, plan_err};
use rustix::fs::{Access, access};
use tempfile::TempPath;

use super::swap::{self, Replaced, STAGED, identity};
use crate::files::location::{already_exists, in_path, resolved};
use crate::files::source::changed_meanwhile;
use crate::files::work_folder::WorkFolder;
use crate::parquet::cancel::Cancellation;
use crate::parquet::staging::copy_access;
use crate::readers::listing::check_outside_tables;

/// Until the last moment, so that no pattern for data matches a file that waits.
pub const STAGED_EXTENSION: &str = "staged";

enum Existing {
    Nothing,
    EmptyFolder(Metadata),
    File(Metadata),
    Folder(Replaced),
}

/// Dropping it removes the work folder, with the new files or else those that they have replaced.
pub struct LocalTarget {
    /// With no links.
    pub path: PathBuf,
    existing: Existing,
    work: Option<WorkFolder>,
}

impl LocalTarget {
    pub fn open(path: &Path, may_replace: bool) -> Result<Self> {
        let path = resolved(path);
        if path.parent().is_none() {
            return config_err!("the target cannot be the root folder");
        }
        check_outside_tables(&path)?;
        let mut target = Self {
            path,
            existing: Existing::Nothing,
            work: None,
        };
        if target.work_path().exists() {
            target.claim_work_folder()?;
        }
        let path = &target.path;
        target.existing = match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Existing::Nothing,
            Err(error) => return Err(in_path(path)(error)),
            Ok(old)
                if old.is_dir() && fs::read_dir(path).map_err(in_path(path))?.next().is_none() =>
            {
                Existing::EmptyFolder(old)
            }
            Ok(old) if !old.is_dir() && !old.is_file() => {
                return config_err!("{} is neither a file nor a folder", path.display());
            }
            Ok(_) if !may_replace => {
                return already_exists(
                    &path.display().to_string(),
                    "To replace its data, pass replace (--replace)",
                );
            }
            Ok(old) if old.is_file() => Existing::File(old),
            Ok(_) => Existing::Folder(Replaced::new()),
        };
        Ok(target)
    }

    /// `None` if there is nothing there yet.
    pub fn is_file(&self) -> Option<bool> {
        match self.existing {
            Existing::Nothing => None,
            _ => Some(matches!(self.existing, Existing::File(_))),
        }
    }

    pub fn has_entries(&self) -> bool {
        matches!(self.existing, Existing::Folder(_))
    }

    pub fn replaces(&self) -> bool {
        matches!(self.existing, Existing::File(_) | Existing::Folder(_))
    }

    /// The file, or the folder of files, that becomes the target.
    pub fn staged(&self) -> PathBuf {
        self.work_path().join(STAGED)
    }

    fn parent(&self) -> &Path {
        self.path.parent().expect("it is not the root")
    }

    fn work_path(&self) -> PathBuf {
        WorkFolder::path_for(
            self.parent(),
            "sort",
            self.path.file_name().unwrap_or_default(),
        )
    }

    fn claim_work_folder(&mut self) -> Result<()> {
        let path = self.work_path();
        let work = WorkFolder::claim(path.clone()).map_err(in_path(&path))?;
        swap::clean_up(&work, &self.path).map_err(in_path(&path))?;
        self.work = Some(work);
        Ok(())
    }

    /// Refuses now what would otherwise fail after the sort.
    pub fn prepare(&mut self, replaced: Replaced) -> Result<()> {
        let (path, parent) = (self.path.clone(), self.parent());
        fs::create_dir_all(parent).map_err(in_path(parent))?;
        if path.is_dir() && path.metadata()?.dev() != parent.metadata()?.dev() {
            return plan_err!(
                "{} is a mount point, which cannot change in one step. Name a folder inside it",
                path.display()
            );
        }
        for needed in [parent, &path].into_iter().filter(|it| it.exists()) {
            access(needed, Access::WRITE_OK).map_err(|error| in_path(needed)(error.into()))?;
        }
        if self.work.is_none() {
            self.claim_work_folder()?;
        }
        if self.has_entries() {
            if let Err(error) = swap::try_exchange(&self.work_path()) {
                return plan_err!(
                    "the file system of {} cannot exchange two folders in one step ({error}). Sort to a new folder",
                    path.display()
                );
            }
            self.existing = Existing::Folder(replaced);
        }
        Ok(())
    }

    /// `names` are those of the staged folder's files. Returns the path of each new file.
    pub fn commit(
        self,
        names: &[PathBuf],
        is_one_file: bool,
        cancellation: &Cancellation,
    ) -> Result<Vec<PathBuf>> {
        // Otherwise the process would be left in the old folder, which is removed.
        let inside = std::env::current_dir()
            .ok()
            .filter(|it| it.starts_with(&self.path));
        let files = match is_one_file {
            true => self
                .commit_file(cancellation)
                .map(|()| vec![self.path.clone()])?,
            false => self.commit_folder(names, cancellation)?,
        };
        inside.map(std::env::set_current_dir);
        Ok(files)
    }

    fn commit_file(&self, cancellation: &Cancellation) -> Result<()> {
        let (staged, failed) = (self.staged(), in_path(&self.path));
        let Existing::File(old) = &self.existing else {
            cancellation.check()?;
            return (TempPath::try_from_path(staged)?.persist_noclobber(&self.path))
                .map_err(|it| failed(it.error));
        };
        sync_like(&staged, old).map_err(&failed)?;
        cancellation.check()?;
        if !self
            .path
            .metadata()
            .is_ok_and(|now| identity(&now) == identity(old))
        {
            return changed_meanwhile(&self.path.display().to_string());
        }
        fs::rename(staged, &self.path).map_err(failed)?;
        // Hadoop would hold the new file against the old one's checksums.
        let name = self.path.file_name().unwrap_or_default();
        fs::remove_file(self.parent().join(format!(".{}.crc", name.display()))).ok();
        Ok(())
    }

    fn commit_folder(
        &self,
        names: &[PathBuf],
        cancellation: &Cancellation,
    ) -> Result<Vec<PathBuf>> {
        let (staged, failed) = (self.staged(), in_path(&self.path));
        if let Existing::Folder(replaced) = &self.existing {
            // The new files mix the rows of the old, so they are as private as the most private.
            let model = replaced
                .values()
                .filter(|old| old.is_file())
                .min_by_key(|old| (old.mode() & 0o077).count_ones());
            for name in names {
                let file = staged.join(name);
                cancellation.check()?;
                sync_like(&file, model.unwrap_or(&file.metadata()?)).map_err(&failed)?;
            }
        }
        let final_names = Vec::from_iter(names.iter().map(|name| name.with_extension("parquet")));
        for (name, final_name) in names.iter().zip(&final_names) {
            fs::rename(staged.join(name), staged.join(final_name)).map_err(&failed)?;
        }
        match &self.existing {
            Existing::Folder(replaced) => {
                swap::replace(&self.work_path(), &self.path, replaced, cancellation)?
            }
            existing => {
                if let Existing::EmptyFolder(old) = existing {
                    copy_access(old, &File::open(&staged)?).map_err(&failed)?;
                }
                cancellation.check()?;
                // This fails if the target has gained a file meanwhile.
                fs::rename(&staged, &self.path).map_err(&failed)?;
            }
        }
        Ok(final_names
            .iter()
            .map(|name| self.path.join(name))
            .collect())
    }
}

impl Drop for LocalTarget {
    fn drop(&mut self) {
        if let Some(work) = &self.work
            && let Err(error) = swap::clean_up(work, &self.path)
        {
            log::error!("cannot remove {}: {error}", work.path.display());
        }
    }
}

/// Gives `file` the owner and mode of `old`, and waits until it is on the disk.
fn sync_like(file: &Path, old: &Metadata) -> io::Result<()> {
    let file = File::open(file)?;
    copy_access(old, &file)?;
    file.sync_all()
}
