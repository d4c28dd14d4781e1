//! Everything that a lock could put in a bundle, as a graph from each part to what it needs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use super::catalog::{Catalog, PackagePath};
use super::layout;
use crate::elf::{Edits, Redirect, Stub};
use crate::model::Arch;
use crate::model::contents::{Library, stem};
use crate::model::rules::Data;
use crate::path::{base_name, below, join, parent};
use crate::report::with_hint;
use crate::text::{nearest, quoted};

const REDIRECTED_SYMBOLS: [&str; 2] = ["fopen", "fopen64"];

/// One thing in a bundle. Where there are several sources, they must have the same bytes.
#[derive(Debug)]
pub enum Part<'a> {
    Library {
        path: String,
        sources: Vec<PackagePath<'a>>,
        edits: Edits,
    },
    Stub {
        path: String,
        stub: Stub,
    },
    /// The files under `sources`, but for the plugins among them, which are libraries.
    Data {
        path: &'a str,
        sources: Vec<PackagePath<'a>>,
        plugins: Vec<String>,
    },
}

struct Node<'a> {
    part: Part<'a>,
    needs: Vec<String>,
}

/// A part's key is its path, followed for the data of one package by that package's name.
pub struct Plan<'a> {
    pub catalog: Catalog<'a>,
    machine: u16,
    nodes: BTreeMap<String, Node<'a>>,
    /// The keys of each package's data.
    data_of: BTreeMap<&'a str, Vec<String>>,
}

/// A library's path, and so its key.
fn in_lib(name: &str) -> String {
    format!("lib/{name}")
}

/// The search path that leads from a file in the bundle to its own folder and to `lib/`.
fn rpath(path: &str) -> String {
    match parent(path) {
        "lib" => "$ORIGIN".to_owned(),
        folder => format!(
            "$ORIGIN:$ORIGIN/{}lib",
            "../".repeat(folder.split('/').count())
        ),
    }
}

/// The stub that redirects a data file: its soname, and the function that replaces `fopen`.
fn redirector(rule: &Data) -> (String, String) {
    let name = base_name(&rule.to).replace('.', "_");
    (format!("libaccel_{name}.so"), format!("accel_fopen_{name}"))
}

impl<'a> Plan<'a> {
    pub fn new(catalog: Catalog<'a>, arch: &str) -> Result<Self> {
        let Some(cpu) = Arch::named(arch).cpu else {
            bail!("a runtime can be built for amd64 and arm64, not for {arch}");
        };
        let rules = catalog.rules;
        let mut plan = Self {
            catalog,
            machine: cpu.machine(),
            nodes: BTreeMap::new(),
            data_of: BTreeMap::new(),
        };
        let plugins: Vec<_> = rules
            .data
            .iter()
            .flat_map(|rule| plan.add_data(rule))
            .collect();
        for (path, source, library) in plugins {
            plan.add_library(path, vec![source], library);
        }
        for soname in Vec::from_iter(plan.catalog.libraries.keys().copied()) {
            let provider = &plan.catalog.libraries[soname];
            plan.add_library(in_lib(soname), provider.sources.clone(), provider.library);
            plan.add_unversioned_name(soname);
        }
        Ok(plan)
    }

    fn add_stub(&mut self, soname: String, needed: Vec<String>, redirect: Option<Redirect>) {
        let (path, rpath) = (in_lib(&soname), "$ORIGIN".to_owned());
        let stub = Stub {
            machine: self.machine,
            soname,
            needed,
            rpath,
            redirect,
        };
        let part = Part::Stub {
            path: path.clone(),
            stub,
        };
        self.nodes.insert(
            path,
            Node {
                part,
                needs: Vec::new(),
            },
        );
    }

    /// A stub, unlike a link, still leads to the one real library after `cp -L`.
    fn add_unversioned_name(&mut self, soname: &str) {
        let name = format!("{}.so", stem(soname));
        if name != soname
            && self.catalog.resolve(&name) == Some(soname)
            && let Some(library) = self.nodes.get_mut(&in_lib(soname))
        {
            library.needs.push(in_lib(&name));
            self.add_stub(name, vec![soname.to_owned()], None);
        }
    }

    /// Adds one rule's data, and returns the plugins in it.
    fn add_data(&mut self, rule: &'a Data) -> Vec<(String, PackagePath<'a>, &'a Library)> {
        let mut roots = Vec::new();
        for (&package, &(_, contents)) in &self.catalog.packages {
            for root in &contents.data {
                if let Some(source) = self.catalog.source(package, root)
                    && layout::data_rule(self.catalog.rules, source.path)
                        .is_some_and(|found| found.to == rule.to)
                {
                    roots.push((self.catalog.rank(package, root), source, root));
                }
            }
        }
        if rule.redirect
            && let Some(best) = roots.iter().map(|root| root.0).min()
        {
            roots.retain(|root| root.0 == best);
            let ((soname, symbol), file_name) = (redirector(rule), base_name(&rule.to).to_owned());
            let redirect = Redirect {
                symbol,
                file_name,
                target: format!("../{}", rule.to),
            };
            self.add_stub(soname, Vec::new(), Some(redirect));
        }
        let mut found = Vec::new();
        for (_, source, root) in roots {
            let key = match rule.by.is_empty() {
                true => format!("{}/{}", rule.to, source.package),
                false => rule.to.clone(),
            };
            self.data_of
                .entry(source.package)
                .or_default()
                .push(key.clone());
            let node = self.nodes.entry(key).or_insert_with(|| Node {
                part: Part::Data {
                    path: &rule.to,
                    sources: Vec::new(),
                    plugins: Vec::new(),
                },
                needs: Vec::new(),
            });
            let Part::Data {
                sources, plugins, ..
            } = &mut node.part
            else {
                continue;
            };
            sources.push(source);
            for library in &self.catalog.packages[source.package].1.libraries {
                if let Some(inner) = below(root, &library.path)
                    && let Some(file) = self.catalog.source(source.package, &library.path)
                {
                    let path = join(&rule.to, inner);
                    plugins.push(path.clone());
                    node.needs.push(path.clone());
                    found.push((path, file, library));
                }
            }
        }
        found
    }

    fn add_library(&mut self, path: String, sources: Vec<PackagePath<'a>>, library: &Library) {
        let mut search = vec![rpath(&path)];
        for rule in self.catalog.rules.optional_host_of(&library.soname) {
            if library.needed.contains(&rule.library)
                && self.catalog.resolve(&rule.library).is_none()
            {
                search.extend_from_slice(&rule.folders);
            }
        }
        let mut edits = Edits {
            set_rpath: Some(search.join(":")),
            ..Edits::default()
        };
        let mut needs = self.needs_of(&library.soname, &library.needed);
        for name in &library.needed {
            if let Some(soname) = self.catalog.resolve(name).filter(|soname| soname != name) {
                edits.replace_needed.insert(name.clone(), soname.to_owned());
            }
        }
        let redirected = self
            .catalog
            .rules
            .data
            .iter()
            .filter(|rule| rule.redirect && needs.contains(&rule.to));
        for (soname, symbol) in Vec::from_iter(redirected.map(redirector)) {
            needs.push(in_lib(&soname));
            edits.add_needed.push(soname);
            edits
                .rename_symbols
                .extend(REDIRECTED_SYMBOLS.map(|old| (old.into(), symbol.clone())));
        }
        needs.extend(self.family_data(sources[0].package));
        let part = Part::Library {
            path: path.clone(),
            sources,
            edits,
        };
        self.nodes.insert(path, Node { part, needs });
    }

    /// The data that names no reader, from this package and those that depend on it directly.
    fn family_data(&self, package: &str) -> Vec<String> {
        let related = self.data_of.iter().filter(|(owner, _)| {
            **owner == package
                || self.catalog.packages[*owner]
                    .0
                    .depends
                    .iter()
                    .any(|on| on == package)
        });
        let keys = related.flat_map(|(owner, keys)| keys.iter().map(move |key| (owner, key)));
        keys.filter(|(owner, key)| {
            self.catalog
                .rules
                .data
                .iter()
                .any(|rule| rule.by.is_empty() && below(&rule.to, key) == Some(owner))
        })
        .map(|(_, key)| key.clone())
        .collect()
    }

    /// The keys that a library needs, whether it is one of the lock's or a user's.
    pub fn needs_of(&self, soname: &str, needed: &[String]) -> Vec<String> {
        let linked = needed.iter().filter_map(|name| self.catalog.resolve(name));
        let opened = self
            .catalog
            .rules
            .dlopen
            .iter()
            .filter(|rule| rule.by == stem(soname));
        let opened = opened
            .flat_map(|rule| rule.needs.iter().chain(&rule.tries))
            .flat_map(|pattern| self.catalog.with_stem(pattern));
        let read = self.catalog.rules.data.iter().filter(|rule| {
            rule.by.iter().any(|reader| reader == stem(soname)) && self.nodes.contains_key(&rule.to)
        });
        linked
            .chain(opened)
            .map(in_lib)
            .chain(read.map(|rule| rule.to.clone()))
            .collect()
    }

    /// Where the hub's runtime starts: the roots' libraries and data, and the manifest's additions.
    pub fn roots(&self, include: &[String]) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        for &package in &self.catalog.wanted {
            let contents = self.catalog.packages[package].1;
            let own = contents.libraries.iter().filter(|library| {
                let source = self.catalog.source(package, &library.path);
                source.is_some_and(|source| layout::is_library_folder(parent(source.path)))
            });
            let names = own
                .map(|library| &library.soname)
                .chain(contents.links.values());
            keys.extend(
                names
                    .filter_map(|name| self.catalog.resolve(name))
                    .map(in_lib),
            );
            keys.extend(self.data_of.get(package).into_iter().flatten().cloned());
        }
        for name in include {
            let Some(soname) = self.catalog.resolve(name) else {
                let near = nearest(name, self.catalog.libraries.keys().copied(), 3);
                return Err(with_hint(
                    format!("`[runtime]` includes `{name}`, which no locked package has"),
                    match near.is_empty() {
                        true => "add the package that has it to `packages`".to_owned(),
                        false => format!("the nearest libraries are {}", quoted(near)),
                    },
                ));
            };
            keys.push(in_lib(soname));
        }
        Ok(keys)
    }

    /// The keys that `start` leads to, without passing through those that are `present` already.
    pub fn closure(&self, start: Vec<String>, present: &BTreeSet<String>) -> BTreeSet<String> {
        let (mut pending, mut reached) = (Vec::from_iter(&start), BTreeSet::new());
        while let Some(key) = pending.pop() {
            if let Some(node) = self.nodes.get(key)
                && !present.contains(key)
                && reached.insert(key.clone())
            {
                pending.extend(&node.needs);
            }
        }
        reached
    }

    pub fn parts(&self) -> impl Iterator<Item = (&str, &Part<'a>)> {
        self.nodes
            .iter()
            .map(|(key, node)| (key.as_str(), &node.part))
    }

    /// The libraries that a program may link against: their sonames and keys.
    pub fn linkable(&self) -> impl Iterator<Item = (&'a str, String)> {
        let public = self.catalog.libraries.iter();
        public
            .filter(|(_, provider)| layout::is_library_folder(parent(provider.sources[0].path)))
            .map(|(soname, _)| (*soname, in_lib(soname)))
    }
}

#[cfg(test)]
mod tests;
