//! The translation units of one entry of `srcs`: a source, or a generated folder of them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use sha2::{Digest, Sha256};

use crate::file::{self, BrokenLinks};
use crate::text;

/// Mirrors `bazel/private/hip_attributes.bzl`.
const SOURCE_ENDINGS: [&str; 7] = [".hip", ".cu", ".cc", ".cpp", ".cxx", ".c++", ".C"];
const ONLY_FOR_CC: [&str; 5] = [".asm", ".c", ".cl", ".s", ".S"];

/// A unit's path in its folder; empty if the entry is a file.
pub struct Unit(PathBuf);

impl Unit {
    /// The units of a source, or of what an earlier action made of one, with `ending` added to each name.
    pub fn all(entry: &Path, ending: &str) -> Result<Vec<Self>> {
        if !entry.is_dir() {
            return Ok(vec![Self(PathBuf::new())]);
        }
        let mut units = Vec::new();
        for (path, file) in file::files_under(entry, BrokenLinks::Refuse)? {
            let path = path.as_os_str().as_bytes();
            let path = path.strip_suffix(ending.as_bytes()).unwrap_or(path);
            let is_among =
                |endings: &[&str]| endings.iter().any(|it| path.ends_with(it.as_bytes()));
            if is_among(&SOURCE_ENDINGS) {
                units.push(Self(OsStr::from_bytes(path).into()));
            } else if is_among(&ONLY_FOR_CC) {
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
        file::make_parent(&path)?;
        Ok(path)
    }

    /// A word that no other unit of a program has. `entry` names its target and its entry of `srcs`.
    pub fn id(&self, entry: &str) -> String {
        text::hex(&Sha256::digest(format!("{entry} {}", self.0.display()))[..8])
    }
}
