//! Which packages of a lock are the HIP compiler, and which are there only for its sake.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::Result;
use glob::Pattern;
use serde::Deserialize;

use crate::graph;
use crate::model::Artifact;
use crate::model::Role;
use crate::report::with_hint;
use crate::text;

/// How one kind of repository packages the compiler. Every name but those of `asked` is a glob.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CompilerPackages {
    /// A package that only this kind of repository has.
    known_by: String,
    /// What to ask the solver for.
    pub asked: Vec<String>,
    /// Among those packages and their dependencies, the ones that hold the compiler's own files.
    parts: Vec<String>,
    /// What compiled code is linked to. These become roots unless the manifest leads to one.
    runtime: Vec<String>,
    /// Dependencies that no file of the compiler uses, such as another C++ library's headers.
    unneeded: Vec<String>,
}

#[derive(Deserialize)]
struct Table {
    packages: Vec<CompilerPackages>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("packages.toml")).expect("the embedded tables are valid")
});

fn pattern(glob: &str) -> Pattern {
    Pattern::new(glob).expect("the embedded tables are valid")
}

fn matches_any(globs: &[String], name: &str) -> bool {
    globs.iter().any(|glob| pattern(glob).matches(name))
}

/// `start`, and what it depends on through packages for which `is_followed` holds.
fn reach(
    packages: &[Artifact],
    start: impl IntoIterator<Item = String>,
    is_followed: impl Fn(&str) -> bool,
) -> BTreeSet<String> {
    let depends: BTreeMap<&String, &Vec<String>> = (packages.iter())
        .map(|package| (&package.name, &package.depends))
        .collect();
    let mut reached = graph::closure(start, |name| {
        let next = depends.get(name).copied().into_iter().flatten();
        next.filter(|name| is_followed(name)).cloned()
    });
    reached.retain(|name| depends.contains_key(name));
    reached
}

impl CompilerPackages {
    /// The first kind that the repositories offer.
    pub fn find(offered: &[&str]) -> Result<&'static Self> {
        let kinds = &TABLE.packages;
        let found = kinds.iter().find(|kind| {
            let known_by = pattern(&kind.known_by);
            offered.iter().any(|name| known_by.matches(name))
        });
        found.ok_or_else(|| {
            let names = text::quoted(kinds.iter().map(|kind| &kind.known_by));
            with_hint(
                format!("`compiler = true`, but no source has any of {names}"),
                "add a `release` or a [[source]] that has one of them for this arch, or remove `compiler`",
            )
        })
    }

    /// Names and globs for the unneeded packages, but for those that the manifest itself leads to.
    pub fn exclusions(&self, offered: &[&str], of_manifest: &BTreeSet<String>) -> Vec<String> {
        let mut exclusions = Vec::new();
        for glob in &self.unneeded {
            let pattern = pattern(glob);
            if of_manifest.iter().any(|name| pattern.matches(name)) {
                let others = (offered.iter())
                    .filter(|name| pattern.matches(name) && !of_manifest.contains(**name));
                exclusions.extend(others.map(|name| (*name).to_owned()));
            } else {
                exclusions.push(glob.clone());
            }
        }
        exclusions
    }

    /// Sets the flags of one arch's solved packages, whose roots are the manifest's own. `asked` has the
    /// names as the solver got them, and `also` what the runtime needs besides its roots.
    pub fn mark(&self, packages: &mut [Artifact], asked: &[String], also: &[String]) {
        let roots = packages.iter().filter(|package| package.is_root());
        let start = roots.map(|root| &root.name).chain(also).cloned();
        let of_manifest = reach(packages, start, |_| true);
        let is_part = |name: &str| matches_any(&self.parts, name);
        let is_runtime = |name: &str| matches_any(&self.runtime, name);
        let parts = reach(packages, asked.iter().cloned(), is_part);
        let mut new_roots = BTreeSet::new();
        if !of_manifest.iter().any(|name| is_runtime(name)) {
            let names = packages.iter().map(|package| package.name.clone());
            new_roots.extend(names.filter(|name| is_runtime(name)));
        }
        let of_runtime = reach(packages, &of_manifest | &new_roots, |_| true);
        for package in packages {
            package.compiler = parts.contains(&package.name) && is_part(&package.name);
            if new_roots.contains(&package.name) {
                package.role = Role::Root;
            } else if !of_runtime.contains(&package.name) {
                package.role = Role::BuildOnly;
            }
        }
    }
}
