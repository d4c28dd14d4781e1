//! Everything that a lock could put in a runtime, as a graph from each part to what it needs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use super::cycles::Edges;
use super::layout;
use super::{Catalog, PackagePath};
use crate::elf::origin;
use crate::elf::{Edits, Redirect, Replaces, Stub};
use crate::graph;
use crate::model::contents::unversioned;
use crate::model::contents::{Demands, Library, stem};
use crate::model::rules::Data;
use crate::model::{Arch, Artifact, Contents, Kind};
use crate::path::{base_name, below, join, parent};
use crate::text::string_type;

mod environment;
mod roots;
mod toolchain;

/// How the name starts of each library that replaces a function of the C library.
pub const GENERATED_PREFIX: &str = "libaccel_";
const REDIRECTED_SYMBOLS: [&str; 2] = ["fopen", "fopen64"];

/// One thing in a runtime. Where there are several sources, they must have the same bytes.
#[derive(Debug)]
pub enum Part<'a> {
    /// A library, or a dynamically linked program.
    Linked {
        path: String,
        sources: Vec<PackagePath<'a>>,
        edits: Edits,
        demands: &'a Demands,
    },
    /// A statically linked program.
    Static {
        path: String,
        sources: Vec<PackagePath<'a>>,
    },
    Stub {
        path: String,
        stub: Stub,
    },
    /// The files under `sources`, but for the `linked` ones among them, which are parts of their own.
    Data {
        path: &'a str,
        sources: Vec<PackagePath<'a>>,
        linked: Vec<String>,
    },
    /// Some folders of one package, merged.
    Headers {
        path: &'a str,
        package: &'a str,
        folders: Vec<String>,
    },
}

impl<'a> Part<'a> {
    /// The files and folders that it is made from, as far as the scan found them.
    pub fn sources(&self) -> &[PackagePath<'a>] {
        match self {
            Self::Linked { sources, .. }
            | Self::Static { sources, .. }
            | Self::Data { sources, .. } => sources,
            Self::Stub { .. } | Self::Headers { .. } => &[],
        }
    }
}

struct Node<'a> {
    part: Part<'a>,
    needs: Vec<PartKey>,
}

string_type! {
    /// What names a part: its path, followed for the data of one package by that package's name.
    PartKey
}

pub struct Plan<'a> {
    pub catalog: Catalog<'a>,
    machine: u16,
    nodes: BTreeMap<PartKey, Node<'a>>,
    /// The keys of each package's data.
    data_of: BTreeMap<&'a str, Vec<PartKey>>,
    /// The keys of the programs in `bin/`.
    pub programs: BTreeSet<PartKey>,
}

/// A library's path, and so its key.
pub fn in_lib(name: &str) -> PartKey {
    PartKey(format!("lib/{name}"))
}

/// The search path that leads from a file in the runtime to its own folder and to `lib/`.
fn rpath(path: &str) -> String {
    let mut entries = vec![origin::OWN_FOLDER.to_owned(), origin::entry(path, "lib")];
    entries.dedup();
    entries.join(":")
}

/// The stub that redirects a data file: its soname, and the function that replaces `fopen`.
fn redirector(rule: &Data) -> (String, String) {
    let name = base_name(&rule.to).replace('.', "_");
    (
        format!("{GENERATED_PREFIX}{name}.so"),
        format!("accel_fopen_{name}"),
    )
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
            programs: BTreeSet::new(),
        };
        let folders: Vec<_> = rules
            .data
            .iter()
            .flat_map(|rule| plan.add_data(rule))
            .collect();
        (rules.toolchain_headers.iter()).for_each(|rule| plan.add_toolchain_headers(rule));
        for (key, rule, package, root) in folders {
            plan.add_linked_data(&key, rule, package, root);
        }
        for soname in Vec::from_iter(plan.catalog.libraries.keys().copied()) {
            let provider = &plan.catalog.libraries[soname];
            plan.add_library(in_lib(soname), provider.sources.clone(), provider.library);
            plan.add_unversioned_name(soname);
        }
        plan.add_requested_programs()?;
        (rules.variable.iter()).for_each(|rule| plan.add_variable(rule));
        Ok(plan)
    }

    fn add_stub(&mut self, soname: String, needed: Vec<String>, redirect: Option<Redirect>) {
        let (path, rpath) = (in_lib(&soname), origin::OWN_FOLDER.to_owned());
        let stub = Stub {
            machine: self.machine,
            soname,
            needed,
            rpath,
            redirect,
        };
        let part = Part::Stub {
            path: path.to_string(),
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
        let name = unversioned(soname);
        if name != soname
            && self.catalog.libraries.resolve(&name) == Some(soname)
            && let Some(library) = self.nodes.get_mut(&in_lib(soname))
        {
            library.needs.push(in_lib(&name));
            self.add_stub(name, vec![soname.to_owned()], None);
        }
    }

    /// Adds one rule's data. Returns each folder of it: its key, the rule, its package and its path there.
    fn add_data(&mut self, rule: &'a Data) -> Vec<(PartKey, &'a Data, &'a str, &'a str)> {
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
                replaces: Replaces::Fopen,
                name: file_name,
                targets: vec![format!("../{}", rule.to)],
            };
            self.add_stub(soname, Vec::new(), Some(redirect));
        }
        let mut found = Vec::new();
        for (_, source, root) in roots {
            let key = if rule.by.is_empty() {
                PartKey(format!("{}/{}", rule.to, source.package))
            } else {
                PartKey(rule.to.clone())
            };
            self.data_of
                .entry(source.package)
                .or_default()
                .push(key.clone());
            found.push((key.clone(), rule, source.package, root.as_str()));
            let part = Part::Data {
                path: &rule.to,
                sources: Vec::new(),
                linked: Vec::new(),
            };
            let node = self.nodes.entry(key).or_insert(Node {
                part,
                needs: Vec::new(),
            });
            if let Part::Data { sources, .. } = &mut node.part {
                sources.push(source);
            }
        }
        found
    }

    /// Adds the plugins and helper programs in a data folder, which need a search path as libraries do.
    fn add_linked_data(&mut self, key: &str, rule: &Data, package: &'a str, root: &str) {
        let (contents, mut paths) = (self.catalog.packages[package].1, Vec::new());
        let place = |catalog: &Catalog<'a>, file: &'a str| {
            Some((
                PartKey(join(&rule.to, below(root, file)?)),
                catalog.source(package, file)?,
            ))
        };
        for library in &contents.libraries {
            if let Some((path, source)) = place(&self.catalog, &library.path) {
                paths.push(path.clone());
                self.add_library(path, vec![source], library);
            }
        }
        for program in contents
            .programs
            .iter()
            .filter(|program| !program.needed.is_empty())
        {
            if let Some((path, source)) = place(&self.catalog, &program.path) {
                paths.push(path.clone());
                self.add_program(path, source, program);
            }
        }
        if let Some(Node {
            part: Part::Data { linked, .. },
            needs,
        }) = self.nodes.get_mut(key)
        {
            needs.extend_from_slice(&paths);
            linked.extend(paths.into_iter().map(|path| path.0));
        }
    }

    fn add_library(&mut self, path: PartKey, sources: Vec<PackagePath<'a>>, library: &'a Library) {
        // A root's libraries are all in the whole runtime. These edges keep them together in a part of it.
        let is_root = self.catalog.wanted.contains(sources[0].package);
        let own = if is_root && !library.opens.is_empty() {
            self.catalog.own_libraries(sources[0].package)
        } else {
            Vec::new()
        };
        self.add_linked(
            path.clone(),
            sources,
            &library.soname,
            &library.needed,
            &library.demands,
        );
        let opened = own.into_iter().filter(|soname| {
            library
                .opens
                .iter()
                .any(|opened| opened.as_str() == *soname)
        });
        self.nodes
            .entry(path)
            .and_modify(|node| node.needs.extend(opened.map(in_lib)));
    }

    fn add_linked(
        &mut self,
        path: PartKey,
        sources: Vec<PackagePath<'a>>,
        name: &str,
        needed: &[String],
        demands: &'a Demands,
    ) {
        let mut search = vec![rpath(&path)];
        for rule in self.catalog.rules.optional_host_of(name) {
            if needed.contains(&rule.library)
                && self.catalog.libraries.resolve(&rule.library).is_none()
            {
                search.extend_from_slice(&rule.folders);
            }
        }
        let mut edits = Edits {
            set_rpath: Some(search.join(":")),
            clear_execstack: self
                .catalog
                .rules
                .clear_execstack
                .iter()
                .any(|known| known == stem(name)),
            ..Edits::default()
        };
        let mut needs = self.needs_of(name, needed);
        for name in needed {
            if let Some(soname) = self
                .catalog
                .libraries
                .resolve(name)
                .filter(|soname| soname != name)
            {
                edits.replace_needed.insert(name.clone(), soname.to_owned());
            }
        }
        let redirected = self
            .catalog
            .rules
            .data
            .iter()
            .filter(|rule| rule.redirect && needs.iter().any(|need| **need == rule.to));
        for (soname, symbol) in Vec::from_iter(redirected.map(redirector)) {
            needs.push(in_lib(&soname));
            edits.add_needed.push(soname);
            edits
                .rename_dynamic_symbols
                .extend(REDIRECTED_SYMBOLS.map(|old| (old.into(), symbol.clone())));
        }
        needs.extend(self.family_data(sources[0].package));
        let part = Part::Linked {
            demands,
            path: path.to_string(),
            sources,
            edits,
        };
        self.nodes.insert(path, Node { part, needs });
    }

    /// Whether an artifact's data is for the libraries of another. A deb says so by depending on it.
    /// Wheels and archives have no dependencies, and are unpacked over each other, so one that has
    /// only data is for those with a library under the same folder, or else for all of them.
    fn has_data_for(&self, owner: &str, package: &str) -> bool {
        let (artifact, contents) = self.catalog.packages[owner];
        let is_overlaid = |(other, of_other): &(&Artifact, &Contents)| {
            let mut folders = contents.data.iter().map(|root| parent(root));
            other.kind != Kind::Deb
                && folders.any(|folder| {
                    (of_other.libraries.iter())
                        .any(|library| below(folder, &library.path).is_some())
                })
        };
        let user = &self.catalog.packages[package];
        match artifact.kind {
            Kind::Deb => artifact.depends.iter().any(|on| on == package),
            _ if !contents.libraries.is_empty() => false,
            _ => is_overlaid(user) || !self.catalog.packages.values().any(is_overlaid),
        }
    }

    /// The data that names no reader, from this package and those that have data for it.
    fn family_data(&self, package: &str) -> Vec<PartKey> {
        let related = (self.data_of.iter())
            .filter(|(owner, _)| **owner == package || self.has_data_for(owner, package));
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
    pub fn needs_of(&self, soname: &str, needed: &[String]) -> Vec<PartKey> {
        let linked = needed
            .iter()
            .filter_map(|name| self.catalog.libraries.resolve(name));
        let opened = self.catalog.rules.opened_by(soname);
        let opened = opened.flat_map(|(pattern, _)| self.catalog.libraries.matching(pattern));
        let rules = self.catalog.rules;
        let data = rules.data.iter().map(|rule| (&rule.by, &rule.to));
        let headers = (rules.toolchain_headers.iter()).map(|rule| (&rule.by, &rule.to));
        let read = data.chain(headers).filter(|(by, to)| {
            by.iter().any(|reader| reader == stem(soname)) && self.nodes.contains_key(to.as_str())
        });
        linked
            .chain(opened)
            .map(in_lib)
            .chain(read.map(|(_, to)| PartKey(to.clone())))
            .collect()
    }

    /// The keys that `start` leads to, without passing through those that are `present` already.
    pub fn closure(&self, start: Vec<PartKey>, present: &BTreeSet<PartKey>) -> BTreeSet<PartKey> {
        let is_lacking = |key: &&PartKey| self.nodes.contains_key(*key) && !present.contains(*key);
        let needs = |key: &&PartKey| self.nodes[*key].needs.iter().filter(is_lacking);
        (graph::closure(start.iter().filter(is_lacking), needs)
            .into_iter()
            .cloned())
        .collect()
    }

    pub fn parts(&self) -> impl Iterator<Item = (&str, &Part<'a>)> {
        self.nodes
            .iter()
            .map(|(key, node)| (key.as_str(), &node.part))
    }

    /// Each key with the keys that it needs.
    pub fn graph(&self) -> Edges<'_> {
        let edges = self.nodes.iter().map(|(key, node)| {
            let needs = node
                .needs
                .iter()
                .filter(|need| self.nodes.contains_key(*need));
            (key.as_str(), needs.map(|need| need.as_str()).collect())
        });
        edges.collect()
    }
}

#[cfg(test)]
mod tests;
