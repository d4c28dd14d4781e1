//! The tables that shape Bazel targets. None of them affects which packages are locked.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::elf;
use crate::gpu::Gfx;
use crate::model::allow::Allowance;
use crate::model::ceiling::Version;
use crate::model::is_default;
use crate::model::rules::{Data, Dlopen};
use crate::report::{with_guess, with_hint};
use crate::text::{did_you_mean, quoted};

/// The targets of a package that declares none, besides the one named after it.
pub const DEFAULT_TARGETS: [&str; 3] = ["files", "headers", "libs"];

/// `[package.NAME]`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Package {
    /// Overrides the vendor's; an empty string strips nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strip_prefix: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub filegroup: BTreeMap<String, Filegroup>,
    #[serde(skip_serializing_if = "is_default")]
    pub cc_library: BTreeMap<String, CcLibrary>,
    #[serde(skip_serializing_if = "is_default")]
    pub patchelf: BTreeMap<String, Patchelf>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filegroup {
    /// Paths, globs, and `:name` for another target of the package.
    pub srcs: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CcLibrary {
    /// Paths and globs.
    pub hdrs: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub includes: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub defines: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Patchelf {
    /// A path, a glob that matches one file, or `:name`.
    #[serde(skip_serializing_if = "is_default")]
    pub src: String,
    /// Names of `[edits]` tables, applied before this table's own keys.
    #[serde(skip_serializing_if = "is_default")]
    pub edits: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub soname: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub add_needed: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub remove_needed: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub replace_needed: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub set_rpath: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub add_rpath: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub remove_rpath: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub rename_dynamic_symbols: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub gfx: Vec<Gfx>,
    #[serde(skip_serializing_if = "is_default")]
    pub clear_execstack: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub strict: bool,
}

/// `[edits.NAME]`: a `patchelf` table without `src` and `edits`.
pub type Edits = Patchelf;

/// `[runtime]`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Runtime {
    /// Libraries to carry besides the derived ones, even those that are normally the host's.
    #[serde(skip_serializing_if = "is_default")]
    pub include: Vec<String>,
    /// Libraries to leave to the host.
    #[serde(skip_serializing_if = "is_default")]
    pub host: Vec<String>,
    /// The newest glibc that the runtime may demand, such as `2.35`.
    #[serde(skip_serializing_if = "is_default")]
    pub max_glibc: Option<String>,
    /// The newest libstdc++ symbol version that the runtime may demand, such as `3.4.30`.
    #[serde(skip_serializing_if = "is_default")]
    pub max_glibcxx: Option<String>,
    /// Whether a finding fails every build that uses the runtime, not just `:check`. Default true.
    #[serde(skip_serializing_if = "is_default")]
    pub check_on_build: Option<bool>,
    /// Packages whose programs go in `bin/`, or single programs by name.
    #[serde(skip_serializing_if = "is_default")]
    pub programs: Vec<String>,
    /// Whether libraries lose the device code of GPUs that were not chosen. Default true.
    #[serde(skip_serializing_if = "is_default")]
    pub prune: Option<bool>,
    /// Whether a library's C++ target carries only what that library needs.
    #[serde(skip_serializing_if = "is_default")]
    pub per_library: bool,
    /// Findings to accept.
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Vec<Allowance>,
    /// Rules besides the SDKs' own.
    #[serde(skip_serializing_if = "is_default")]
    pub dlopen: Vec<Dlopen>,
    #[serde(skip_serializing_if = "is_default")]
    pub data: Vec<Data>,
}

impl Runtime {
    pub fn glibc_ceiling(&self) -> Result<Option<Version>> {
        let ceiling = self.max_glibc.as_deref().map(Version::glibc).transpose();
        ceiling.context("in `max_glibc` under `[runtime]`")
    }

    pub fn glibcxx_ceiling(&self) -> Result<Option<Version>> {
        let ceiling = self
            .max_glibcxx
            .as_deref()
            .map(Version::glibcxx)
            .transpose();
        ceiling.context("in `max_glibcxx` under `[runtime]`")
    }
}

/// The target that an entry of `srcs` names, if it is not a path.
pub fn sibling(entry: &str) -> Option<&str> {
    entry.strip_prefix(':')
}

/// Whether a name is safe as a target, as a file name and as a linker argument.
pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.+-".contains(c))
}

impl Package {
    /// The declared targets' names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let names = self.filegroup.keys().chain(self.cc_library.keys());
        names.chain(self.patchelf.keys()).map(String::as_str)
    }

    fn sources_of(&self, name: &str) -> &[String] {
        match (self.filegroup.get(name), self.patchelf.get(name)) {
            (Some(group), _) => &group.srcs,
            (_, Some(patchelf)) => std::slice::from_ref(&patchelf.src),
            _ => &[],
        }
    }

    fn validate(&self, package: &str, edits: &BTreeMap<String, Edits>) -> Result<()> {
        let mut names = BTreeSet::new();
        for name in self.names() {
            validate_name(name)?;
            ensure!(
                names.insert(name),
                "two targets are named `{name}`; rename one"
            );
        }
        names.extend(DEFAULT_TARGETS.into_iter().chain([package]));
        for name in self.names() {
            self.validate_references(name, &names)
                .with_context(|| format!("in target `{name}`"))?;
        }
        for (name, patchelf) in &self.patchelf {
            patchelf
                .validate(edits)
                .with_context(|| format!("in target `{name}`"))?;
        }
        let headers = self.cc_library.values().flat_map(|library| &library.hdrs);
        let excluded = self.filegroup.values().flat_map(|group| &group.exclude);
        headers
            .chain(excluded)
            .try_for_each(|pattern| validate_pattern(pattern))
    }

    fn validate_references(&self, name: &str, known: &BTreeSet<&str>) -> Result<()> {
        let (mut pending, mut seen) = (vec![name], BTreeSet::new());
        while let Some(next) = pending.pop() {
            for entry in self.sources_of(next) {
                match sibling(entry) {
                    None => validate_pattern(entry)?,
                    Some(other) if other == name => bail!("it holds itself, through `{next}`"),
                    Some(other) if !known.contains(other) => {
                        return Err(with_hint(
                            format!("`{entry}` is not a target of this package"),
                            format!("its targets are {}", quoted(known)),
                        ));
                    }
                    Some(other) => pending.extend(seen.insert(other).then_some(other)),
                }
            }
        }
        Ok(())
    }
}

impl Patchelf {
    /// Checks a target's table, as opposed to an `[edits]` table.
    pub fn validate(&self, shared: &BTreeMap<String, Edits>) -> Result<()> {
        if self.src.is_empty() {
            return Err(with_hint("it has no `src`", "name the library to edit"));
        }
        let Some(unknown) = self.edits.iter().find(|name| !shared.contains_key(*name)) else {
            return Ok(());
        };
        Err(with_guess(
            format!("there is no table `[edits.{unknown}]`"),
            did_you_mean(unknown, shared.keys().map(String::as_str)),
            "add that table, or remove its name from `edits`",
        ))
    }

    /// The shared edits and this table's own as one, and the GPUs to keep code for. Lists add up, and a later value wins.
    pub fn merged(&self, shared: &BTreeMap<String, Edits>) -> (elf::Edits, Vec<Gfx>) {
        let (mut all, mut gpus) = (elf::Edits::default(), Vec::new());
        for edits in self
            .edits
            .iter()
            .filter_map(|name| shared.get(name))
            .chain([self])
        {
            let edits = edits.clone();
            all.soname = edits.soname.or(all.soname);
            all.set_rpath = edits.set_rpath.or(all.set_rpath);
            all.add_needed.extend(edits.add_needed);
            all.remove_needed.extend(edits.remove_needed);
            all.replace_needed.extend(edits.replace_needed);
            all.add_rpath.extend(edits.add_rpath);
            all.remove_rpath.extend(edits.remove_rpath);
            all.rename_dynamic_symbols
                .extend(edits.rename_dynamic_symbols);
            all.clear_execstack |= edits.clear_execstack;
            all.strict |= edits.strict;
            gpus.extend(edits.gfx);
        }
        (all, gpus)
    }
}

/// Checks a declared target's name.
pub fn validate_name(name: &str) -> Result<()> {
    if is_plain_name(name) {
        return Ok(());
    }
    Err(with_hint(
        format!("`{name}` cannot be a target's name"),
        "start with a letter or digit, and use only those and `_.+-`",
    ))
}

fn validate_pattern(pattern: &str) -> Result<()> {
    match glob::Pattern::new(pattern) {
        Ok(_) => Ok(()),
        Err(error) => Err(with_hint(
            format!("`{pattern}` is not a valid glob: {}", error.msg),
            "`*` matches within a name, `**` as a whole component matches folders, `[[]` is a bracket",
        )),
    }
}

/// Checks the names in these tables and the references between them.
pub fn validate(manifest: &super::Manifest) -> Result<()> {
    for (name, edits) in &manifest.edits {
        if !edits.src.is_empty() || !edits.edits.is_empty() {
            return Err(with_hint(
                format!("`[edits.{name}]` has `src` or `edits`"),
                "those keys belong in a `[package.NAME.patchelf.TARGET]` table",
            ));
        }
    }
    for (name, package) in &manifest.package {
        package
            .validate(name, &manifest.edits)
            .with_context(|| format!("in `[package.{name}]`"))?;
    }
    let runtime = &manifest.runtime;
    (runtime.allow.iter().try_for_each(Allowance::validate))
        .context("in `allow` under `[runtime]`")?;
    if let Some(both) = runtime
        .include
        .iter()
        .find(|name| runtime.host.contains(name))
    {
        bail!("`[runtime]` has `{both}` in both `include` and `host`; remove one");
    }
    Ok(())
}
