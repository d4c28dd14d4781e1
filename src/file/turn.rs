//! Makes the commands that read some files and then replace them take turns.

use std::collections::BTreeSet;
use std::fs::{self, TryLockError};
use std::path::Path;

use anyhow::{Context, Result};

use crate::report;

/// Keeps other commands from some files, until it is dropped or the process ends.
pub struct Turn {
    _folders: Vec<fs::File>,
}

impl Turn {
    /// Waits for the turn. The files are replaced whole, so their folders are what is locked.
    /// A folder that does not exist yet has nothing to lose.
    pub fn take(files: &[&Path]) -> Result<Self> {
        let folder_of = |file: &&Path| {
            let file = fs::canonicalize(file).or_else(|_| std::path::absolute(file));
            file.ok()?.parent()?.canonicalize().ok()
        };
        let mut folders = Vec::new();
        // Every command locks them in one order.
        for path in BTreeSet::from_iter(files.iter().filter_map(folder_of)) {
            let lock = || {
                let folder = fs::File::open(&path)?;
                if let Err(TryLockError::WouldBlock) = folder.try_lock() {
                    report::note(format_args!(
                        "Waiting for another command in {}",
                        path.display()
                    ));
                }
                folder.lock().map(|()| folder)
            };
            folders.push(lock().with_context(|| format!("cannot lock {}", path.display()))?);
        }
        Ok(Self { _folders: folders })
    }
}
