//! Files keyed by SHA-256, in the layout of Bazel's `--repository_cache`.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sha2::Sha256;
use tempfile::NamedTempFile;

use super::Downloaded;
use crate::{report, text};

/// A partial file that nothing has written to for this long belongs to a killed run.
const ABANDONED: Duration = Duration::from_secs(3600);
const PARTIAL: &str = ".partial-";

/// Entries appear by rename and are hashed on every use, so processes may share one freely.
pub struct Store {
    root: PathBuf,
    swept: Once,
}

/// Hashes a file where it lies.
pub fn measure(path: &Path) -> io::Result<Downloaded> {
    let (sha256, size) = crate::file::hash::<Sha256>(File::open(path)?)?;
    Ok(Downloaded {
        path: path.to_owned(),
        sha256,
        size,
        may_be_cut: false,
    })
}

impl Store {
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            swept: Once::new(),
        }
    }

    fn path(&self, sha256: &str) -> Result<PathBuf> {
        let sha256 =
            text::sha256(sha256).with_context(|| format!("`{sha256}` is not a SHA-256 hash"))?;
        let folder = self.root.join("content_addressable/sha256");
        Ok(folder.join(sha256).join("file"))
    }

    /// The entry, if it is there and whole.
    pub fn find(&self, sha256: &str) -> Result<Option<Downloaded>> {
        let path = self.path(sha256)?;
        match measure(&path) {
            Ok(found) if found.sha256.eq_ignore_ascii_case(sha256) => return Ok(Some(found)),
            Err(_) if !path.exists() => {}
            _ => report::warn(format_args!("{} is damaged; replacing it", path.display())),
        }
        Ok(None)
    }

    pub fn prepare(&self) -> Result<()> {
        fs::create_dir_all(&self.root).with_context(|| self.unwritable())?;
        self.swept.call_once(|| self.sweep());
        Ok(())
    }

    /// A file to fill and pass to [`Store::keep`]. Dropping it deletes it.
    pub fn partial(&self) -> Result<NamedTempFile> {
        self.prepare()?;
        let mut builder = tempfile::Builder::new();
        builder
            .prefix(PARTIAL)
            .permissions(Permissions::from_mode(0o666));
        builder
            .tempfile_in(&self.root)
            .with_context(|| self.unwritable())
    }

    pub fn keep(&self, partial: NamedTempFile, sha256: &str) -> Result<PathBuf> {
        let path = self.path(sha256)?;
        fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| Ok(partial.persist(&path)?))
            .with_context(|| self.unwritable())?;
        Ok(path)
    }

    /// Copies in a file from elsewhere. A link would share any later damage.
    pub fn copy_in(&self, file: &Downloaded) -> Result<()> {
        if file.path == self.path(&file.sha256)? {
            return Ok(());
        }
        let mut partial = self.partial()?;
        let copy = File::open(&file.path)
            .and_then(|mut source| io::copy(&mut source, partial.as_file_mut()))
            .and_then(|_| measure(partial.path()))
            .with_context(|| self.unwritable())?;
        ensure!(
            copy.sha256 == file.sha256,
            "{} changed while it was copied",
            file.path.display()
        );
        self.keep(partial, &file.sha256).map(drop)
    }

    pub fn unwritable(&self) -> String {
        format!("cannot write to {}", self.root.display())
    }

    fn sweep(&self) {
        for entry in fs::read_dir(&self.root).into_iter().flatten().flatten() {
            let age = entry
                .metadata()
                .ok()
                .and_then(|m| m.modified().ok()?.elapsed().ok());
            if entry.file_name().to_string_lossy().starts_with(PARTIAL) && age > Some(ABANDONED) {
                // Another run may be sweeping too.
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
