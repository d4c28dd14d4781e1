//! What an artifact offers to a runtime, as the scan found it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::path::below;
use crate::text::string_type;

/// Paths are the archive's own, before any prefix is stripped.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    #[serde(skip_serializing_if = "is_default")]
    pub libraries: Vec<Library>,
    #[serde(skip_serializing_if = "is_default")]
    pub programs: Vec<Program>,
    /// The names in its `bin` folders, each with the executable file that it is or leads to.
    #[serde(skip_serializing_if = "is_default")]
    pub commands: BTreeMap<String, String>,
    /// The further files of a name that several `bin` folders have at one depth. They must be equal.
    #[serde(skip_serializing_if = "is_default")]
    pub tied_commands: BTreeMap<String, BTreeSet<String>>,
    /// Files that are named and placed as libraries, but that no loader or linker could read.
    #[serde(skip_serializing_if = "is_default")]
    pub damaged: BTreeSet<String>,
    /// Other names in its library folders, each with the name it stands for, which may be another
    /// package's. A linker script stands for itself.
    #[serde(skip_serializing_if = "is_default")]
    pub links: BTreeMap<String, String>,
    /// The artifact's `include` folders.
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
    /// The artifact holds only documentation, so it stands for what it depends on.
    #[serde(skip_serializing_if = "is_default")]
    pub meta: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Library {
    /// The regular file.
    pub path: String,
    /// DT_SONAME, else the file's name.
    pub soname: Soname,
    #[serde(default, skip_serializing_if = "is_default")]
    pub needed: Vec<String>,
    /// The other libraries of its package that it names but does not link, and so may `dlopen`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub opens: Vec<Soname>,
    #[serde(flatten)]
    pub demands: Demands,
    /// Present if its package has other files with this soname. Old locks never have it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub variant: Option<Variant>,
}

/// What tells a library from the other files of its package that have its soname.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub cpu: String,
    /// The folder in which the soname is this file's name, or a link to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub named_in: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub path: String,
    /// Empty if it is statically linked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needed: Vec<String>,
    #[serde(flatten)]
    pub demands: Demands,
}

/// What a library or a program asks of the machine that it runs on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Demands {
    /// The GPU targets of the device code inside it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpus: BTreeSet<String>,
    /// The newest symbol version of glibc that it names: 35 for `GLIBC_2.35`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub glibc_minor: u32,
}

impl Contents {
    /// The paths of all that the scan found.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        let libraries = self.libraries.iter().map(|library| &library.path);
        let programs = self.programs.iter().map(|program| &program.path);
        libraries
            .chain(programs)
            .chain(&self.headers)
            .chain(&self.data)
    }

    /// Whether stripping a prefix would drop all its libraries, headers and data, or, if it has none
    /// of those, all its programs.
    pub fn is_all_outside(&self, prefix: &str) -> bool {
        let is_outside = |path: &String| below(prefix, path).is_none();
        let libraries = self.libraries.iter().map(|library| &library.path);
        let mut paths = libraries.chain(&self.headers).chain(&self.data).peekable();
        if paths.peek().is_none() {
            return self.paths().next().is_some() && self.paths().all(is_outside);
        }
        paths.all(is_outside)
    }
}

string_type! {
    /// The name by which the loader knows a library.
    Soname
}

/// The name that a linker or a careless `dlopen` asks for: `libz.so.1` gives `libz.so`.
pub fn unversioned(name: &str) -> String {
    format!("{}.so", stem(name))
}

/// A library's name without `.so` and its version: `libz.so.1` gives `libz`.
pub fn stem(name: &str) -> &str {
    let end = name
        .find(".so.")
        .or_else(|| name.strip_suffix(".so").map(str::len));
    &name[..end.unwrap_or(name.len())]
}
