//! The `[folder]` section of an SDK's table: the layout that other build systems expect of it.

use std::collections::BTreeMap;

use serde::Deserialize;

/// Paths are those of the folder. In a glob, `*` stays within a name.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layout {
    /// The SDK's name, as its table in a manifest has it.
    pub name: String,
    /// The stem of a library that shows a lock to be this SDK's, whatever its manifest says.
    pub library: String,
    /// The variable that names the folder.
    pub root_variable: Option<String>,
    /// Variables of other build systems, for the GPU targets and for a value that changes with the folder.
    pub gpus_variable: Option<String>,
    pub identity_variable: Option<String>,
    /// The `--config` in which another project's `.bazelrc` sets the GPUs, and so would override a plain line.
    pub gpus_config: Option<String>,
    /// The variable for the URL of a tarball, whose hash is then the identity.
    pub url_variable: Option<String>,
    /// Cache entries of CMake that take the GPU targets.
    pub cmake_gpus: Vec<String>,
    /// Globs over the names of the SDK's own packages, for a source that installs them in `/usr`.
    pub packages: Vec<String>,
    /// Globs over the packages that stay out unless they are roots.
    pub only_as_roots: Vec<String>,
    /// Where other publishers' libraries go.
    pub dependencies: Option<String>,
    /// Globs over sonames, each with the folder that such a library goes in instead.
    pub homes: BTreeMap<String, String>,
    /// Globs over folders of a package, each with its new name. They apply one after another.
    pub moves: Vec<(String, String)>,
    /// Globs over what stays out.
    pub leave_out: Vec<String>,
    /// Links to add where nothing has that name, each to the first of its globs that is there.
    pub links: BTreeMap<String, Vec<String>>,
    /// A regular expression for the folder that the vendor installs in.
    pub installed_in: Option<String>,
    /// Text of CMake files, each with its replacement, in which `{root}` is the folder.
    pub cmake_edits: Vec<(String, String)>,
    /// The first whose `known_by` matches a locked name says how packages are named.
    pub publishers: Vec<Publisher>,
    /// By build system, what it needs of the folder.
    pub needs: BTreeMap<String, Vec<Need>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Publisher {
    pub name: String,
    pub known_by: String,
    /// The one package that meets every need, if there is one.
    pub package: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Need {
    pub files: Vec<String>,
    /// By publisher, the package that has those files.
    #[serde(default)]
    pub packages: BTreeMap<String, String>,
    /// The line of the manifest that brings them, where that is not a package.
    pub setting: Option<String>,
}
