//! The translation units of one entry of `srcs`: a source, or a generated folder of them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::text;

/// Mirrors `bazel/private/hip_attributes.bzl`.
const SOURCE_ENDINGS: [&str; 7] = [".hip", ".cu", ".cc", ".cpp", ".cxx", ".c++", ".C"];
const ONLY_FOR_CC: [&str; 5] = [".asm", ".c", ".cl", ".s", ".S"];

/// A unit's path in its folder; empty if the entry is a file.
pub struct Unit(PathBuf);

/// The files that a path is or holds, in order.
pub fn files(path: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name() {
        let entry = entry?;
        files.extend(entry.file_type().is_file().then(|| entry.into_path()));
    }
    Ok(files)
}

impl Unit {
    /// The units of a source, or of what an earlier action made of one, with `ending` added to each name.
    pub fn all(entry: &Path, ending: &str) -> Result<Vec<Self>> {
        if !entry.is_dir() {
            return Ok(vec![Self(PathBuf::new())]);
        }
        let mut units = Vec::new();
        for file in files(entry)? {
            let path = file.strip_prefix(entry)?.to_string_lossy();
            let path = path.strip_suffix(ending).unwrap_or(&path);
            if SOURCE_ENDINGS.iter().any(|it| path.ends_with(it)) {
                units.push(Self(path.into()));
            } else if ONLY_FOR_CC.iter().any(|it| path.ends_with(it)) {
                return Err(crate::report::with_hint(
                    format!("{} is neither HIP, C++ nor a header", file.display()),
                    "generate it in another folder, and put that in a cc_library",
                ));
            }
        }
        Ok(units)
    }

    /// This unit's file at or under `entry`. In a folder, `ending` is added to its name.
    pub fn file(&self, entry: &Path, ending: &str) -> PathBuf {
        if self.0.as_os_str().is_empty() {
            return entry.to_owned();
        }
        let mut path = entry.join(&self.0).into_os_string();
        path.push(ending);
        path.into()
    }

    /// Like [`Self::file`], for a file that is about to be written.
    pub fn output(&self, entry: &Path, ending: &str) -> Result<PathBuf> {
        let path = self.file(entry, ending);
        crate::file::make_parent(&path)?;
        Ok(path)
    }

    /// A word that no other unit of a program has. `entry` names its target and its entry of `srcs`.
    pub fn id(&self, entry: &str) -> String {
        text::hex(&Sha256::digest(format!("{entry} {}", self.0.display()))[..8])
    }
}
