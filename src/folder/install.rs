//! Puts a folder in its place in one step, and knows its own folders again.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::programs::{ENTRY, SCRIPTS};
use super::{Recipe, usage};
use crate::archive::Workspace;
use crate::report::{self, with_hint};
use crate::{file, sdk, text};

const RECORD: &str = ".accel-sdk.json";
/// Raise it when the code makes another folder of the same lock, so that old folders are made again.
const MAKER: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Record {
    identity: String,
    /// The size of each file and link.
    files: BTreeMap<String, u64>,
}

/// What is at the place of a folder.
enum State {
    Current,
    /// Nothing, an empty folder, or one of ours that is old or incomplete.
    Replaceable,
}

impl Recipe<'_> {
    /// A hash that changes with all that the folder depends on.
    pub fn identity(&self) -> String {
        let pins = self
            .artifacts()
            .map(|it| (&it.sha256, &it.strip_prefix, it.is_root()));
        let tool = (
            MAKER,
            env!("CARGO_PKG_VERSION"),
            sdk::TABLES,
            ENTRY,
            SCRIPTS,
        );
        let all = serde_json::json!([
            tool,
            Vec::from_iter(pins),
            self.gpus(),
            self.manifest.runtime
        ]);
        text::hex(&Sha256::digest(all.to_string()))
    }

    /// Fills an empty folder, and records it as ours.
    pub fn write_recorded(&self, root: &Path, archives: &[PathBuf]) -> Result<()> {
        self.write(root, archives)?.iter().for_each(report::warn);
        if let Some(lines) = usage::changing_bazelrc(self) {
            file::write_output(root.join(usage::BAZELRC), lines)?;
        }
        let record = Record {
            identity: self.identity(),
            files: list(root)?,
        };
        file::write_output(root.join(RECORD), serde_json::to_vec(&record)?)
    }

    /// Makes the folder at `out`, unless it is current. Returns whether it did.
    pub fn install(
        &self,
        out: &Path,
        download: impl FnOnce() -> Result<Vec<PathBuf>>,
    ) -> Result<bool> {
        // A link to the folder stays, and leads to the new one.
        let out = &out.canonicalize().unwrap_or_else(|_| out.to_owned());
        let identity = self.identity();
        if let State::Current = state(out, &identity)?
            && !Workspace::is_left_beside(out)
        {
            return Ok(false);
        }
        let workspace = Workspace::beside(out)?;
        // The run that this one waited for may have made it.
        if let State::Current = state(out, &identity)? {
            return Ok(false);
        }
        self.write_recorded(&workspace.tree, &download()?)?;
        state(out, &identity)?;
        workspace.replace()?;
        Ok(true)
    }
}

/// Leaves out the record, and what Python writes when it runs a script.
fn list(root: &Path) -> Result<BTreeMap<String, u64>> {
    let mut files = BTreeMap::new();
    let is_listed = |entry: &walkdir::DirEntry| {
        !["__pycache__", RECORD]
            .map(Some)
            .contains(&entry.file_name().to_str())
    };
    for entry in WalkDir::new(root)
        .min_depth(1)
        .into_iter()
        .filter_entry(is_listed)
    {
        let entry = entry?;
        if !entry.file_type().is_dir() {
            let place = entry.path().strip_prefix(root)?.to_string_lossy();
            files.insert(place.into_owned(), entry.metadata()?.len());
        }
    }
    Ok(files)
}

/// The bytes of a folder's files.
pub fn size(root: &Path) -> Result<u64> {
    Ok(list(root)?.values().sum())
}

/// Refuses whatever replacing the folder would destroy.
fn state(out: &Path, identity: &str) -> Result<State> {
    let foreign = || {
        with_hint(
            format!(
                "{} exists, and is not a folder that `accel-repo sdk` made",
                out.display()
            ),
            "name a new or empty folder, or remove this one",
        )
    };
    match out.read_dir().map(|mut entries| entries.next().is_none()) {
        Ok(true) => return Ok(State::Replaceable),
        Ok(false) => {}
        Err(_)
            if out
                .symlink_metadata()
                .is_err_and(|error| error.kind() == ErrorKind::NotFound) =>
        {
            return Ok(State::Replaceable);
        }
        Err(_) if !out.is_dir() => bail!(foreign()),
        Err(error) => return Err(error).with_context(|| format!("cannot read {}", out.display())),
    }
    let record = crate::limits::FILE_SIZE.read(&out.join(RECORD)).ok();
    let record: Record = record
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .ok_or_else(foreign)?;
    let present = list(out)?;
    let is_whole = (record.files.iter()).all(|(place, size)| present.get(place) == Some(size));
    if is_whole && record.identity == identity {
        return Ok(State::Current);
    }
    let added = Vec::from_iter(
        present
            .keys()
            .filter(|place| !record.files.contains_key(*place)),
    );
    ensure!(
        added.is_empty(),
        with_hint(
            format!(
                "{} must be made again, but has {} that `accel-repo sdk` did not write, such as {}",
                out.display(),
                text::count(added.len(), "file"),
                text::quoted(added.iter().take(3))
            ),
            "move your own files out of it, or remove the folder",
        )
    );
    Ok(State::Replaceable)
}
