//! What an artifact offers to a runtime, as the scan found it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::path::below;

/// Paths are the archive's own, before any prefix is stripped.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    #[serde(skip_serializing_if = "is_default")]
    pub libraries: Vec<Library>,
    #[serde(skip_serializing_if = "is_default")]
    pub programs: Vec<Program>,
    /// Other names in its library folders, each with the name it stands for, which may be another
    /// package's. A linker script stands for itself.
    #[serde(skip_serializing_if = "is_default")]
    pub links: BTreeMap<String, String>,
    /// Its `include` folders.
    #[serde(skip_serializing_if = "is_default")]
    pub headers: BTreeSet<String>,
    /// The folders and files that an SDK's libraries read.
    #[serde(skip_serializing_if = "is_default")]
    pub data: BTreeSet<String>,
    /// For each entry of `data` that holds kernel files, the GPU targets that they serve.
    #[serde(skip_serializing_if = "is_default")]
    pub kernels: BTreeMap<String, BTreeSet<String>>,
    /// Some of its files are for one GPU target.
    #[serde(skip_serializing_if = "is_default")]
    pub per_gpu: bool,
    /// It holds only documentation, so it stands for what it depends on.
    #[serde(skip_serializing_if = "is_default")]
    pub meta: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Library {
    /// The regular file.
    pub path: String,
    /// DT_SONAME, else the file's name.
    pub soname: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub needed: Vec<String>,
}

/// A dynamically linked program.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub path: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub needed: Vec<String>,
}

impl Contents {
    /// Whether stripping a prefix would drop all its libraries, headers and data, of which it has some.
    pub fn is_all_outside(&self, prefix: &str) -> bool {
        let libraries = self.libraries.iter().map(|library| &library.path);
        let mut paths = libraries.chain(&self.headers).chain(&self.data).peekable();
        paths.peek().is_some() && paths.all(|path| below(prefix, path).is_none())
    }
}

/// A library's name without `.so` and its version: `libz.so.1` gives `libz`.
pub fn stem(name: &str) -> &str {
    let end = name
        .find(".so.")
        .or_else(|| name.strip_suffix(".so").map(str::len));
    &name[..end.unwrap_or(name.len())]
}
