//! Replaces a folder in one step, and keeps its files that are not data.
//!
//! 1. Each file to keep is linked into the staged folder, which already has the new data.
//! 2. A journal records the old folder and every file in it.
//! 3. One system call exchanges the two folders. The staged folder is now the old one.
//! 4. [`clean_up`] removes it. A file that the journal lacks came after step 2, and moves to the target.
//!
//! The next sort to the same target runs step 4 too, so a process may be killed at any point.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use datafusion::common::Result;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use walkdir::WalkDir;

use crate::files::location::in_path;
use crate::files::source::changed_meanwhile;
use crate::files::work_folder::WorkFolder;
use crate::parquet::cancel::Cancellation;
use crate::parquet::staging::copy_access;

pub const STAGED: &str = "staged";
const JOURNAL: &str = "journal";

/// The files that new data replaces, by their names in the folder, as they were before the sort.
pub type Replaced = HashMap<PathBuf, Metadata>;

/// The inode, the size and the time of the last write. It survives a rename and a new link.
pub type Identity = [u64; 4];

pub fn identity(file: &Metadata) -> Identity {
    [
        file.ino(),
        file.size(),
        file.mtime() as u64,
        file.mtime_nsec() as u64,
    ]
}

/// All that is in `folder`, with each folder after its contents. Links are not followed.
pub fn entries(folder: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let walk = WalkDir::new(folder).contents_first(true).into_iter();
    walk.map(|entry| {
        let entry = entry?;
        let name = entry
            .path()
            .strip_prefix(folder)
            .map_err(io::Error::other)?;
        Ok((name.into(), entry.metadata()?))
    })
    .collect()
}

fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    Ok(renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
}

/// Fails if the file system of the folder `work`, such as NFS, has no such call.
pub fn try_exchange(work: &Path) -> io::Result<()> {
    let [a, b] = ["a", "b"].map(|name| work.join(name));
    [&a, &b].iter().try_for_each(fs::create_dir)?;
    exchange(&a, &b)
}

/// The first three steps. The files in the staged folder of `work` have been synced.
pub fn replace(
    work: &Path,
    target: &Path,
    replaced: &Replaced,
    cancellation: &Cancellation,
) -> Result<()> {
    let (staged, failed) = (work.join(STAGED), in_path(target));
    let old = entries(target).map_err(&failed)?;
    link_kept_files(target, &staged, &old, replaced).map_err(&failed)?;
    write_journal(work, target, &old).map_err(&failed)?;
    for (name, before) in replaced {
        let file = target.join(name);
        if !file
            .symlink_metadata()
            .is_ok_and(|now| identity(&now) == identity(before))
        {
            return changed_meanwhile(&file.display().to_string());
        }
    }
    cancellation.check()?;
    exchange(&staged, target).map_err(failed)
}

fn link_kept_files(
    target: &Path,
    staged: &Path,
    old: &[(PathBuf, Metadata)],
    replaced: &Replaced,
) -> io::Result<()> {
    let parents = HashSet::<_>::from_iter(old.iter().filter_map(|(name, _)| name.parent()));
    // A folder is kept for what is in it, or if it was empty.
    for (name, entry) in old
        .iter()
        .filter(|(name, _)| !replaced.contains_key(name) && !parents.contains(&**name))
    {
        let (from, to) = (target.join(name), staged.join(name));
        if entry.is_dir() {
            fs::create_dir_all(to)?;
            continue;
        }
        fs::create_dir_all(to.parent().unwrap_or(staged))?;
        match fs::hard_link(&from, &to) {
            // Linux lets no one link another user's file that they cannot write.
            Err(error) if error.kind() == ErrorKind::PermissionDenied && entry.is_file() => {
                fs::copy(&from, &to)?;
                File::open(to)?.sync_all()?;
            }
            linked => linked?,
        }
    }
    for (name, _) in entries(staged)?.iter().filter(|(_, entry)| entry.is_dir()) {
        let model = target
            .join(name)
            .metadata()
            .or_else(|_| target.metadata())?;
        let folder = File::open(staged.join(name))?;
        copy_access(&model, &folder)?;
        folder.sync_all()?;
    }
    Ok(())
}

fn write_journal(work: &Path, target: &Path, old: &[(PathBuf, Metadata)]) -> io::Result<()> {
    let files = Vec::from_iter(old.iter().map(|(_, entry)| identity(entry)));
    let mut journal = File::create(work.join(JOURNAL))?;
    journal.write_all(&serde_json::to_vec(&(target.metadata()?.ino(), files))?)?;
    journal.sync_all()?;
    File::open(work)?.sync_all()
}

/// Empties `work`, whether or not its sort got as far as the exchange.
pub fn clean_up(work: &WorkFolder, target: &Path) -> io::Result<()> {
    let staged = work.path.join(STAGED);
    let journal = match fs::read(work.path.join(JOURNAL)) {
        Err(error) if error.kind() == ErrorKind::NotFound => vec![],
        read => read?,
    };
    // A journal that is cut short was never followed by an exchange.
    if let Ok((old_folder, known)) = serde_json::from_slice::<(u64, HashSet<Identity>)>(&journal)
        && staged
            .metadata()
            .is_ok_and(|folder| folder.ino() == old_folder)
    {
        // The exchange must be on the disk before the old files leave it.
        File::open(work.path.join(".."))?.sync_all()?;
        for (name, entry) in entries(&staged)? {
            if !entry.is_dir() && !known.contains(&identity(&entry)) {
                rescue(&staged.join(&name), &target.join(&name), &known)?;
            }
        }
        fs::remove_dir_all(staged)?;
    }
    work.clear()
}

/// Moves a file that was written to the old folder at the last moment, unless a newer one is there.
fn rescue(file: &Path, to: &Path, known: &HashSet<Identity>) -> io::Result<()> {
    match to.symlink_metadata() {
        Ok(there) if there.ino() == file.symlink_metadata()?.ino() => Ok(()),
        Ok(there) if !known.contains(&identity(&there)) => Err(io::Error::other(format!(
            "{} and {} were both written during the swap. Remove one",
            file.display(),
            to.display()
        ))),
        _ => {
            fs::create_dir_all(to.parent().unwrap_or(to))?;
            fs::rename(file, to)
        }
    }
}
