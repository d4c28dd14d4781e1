//! Proves that a directory of libraries will load, by reading files only.

mod dlopen;
mod graph;
mod host;
mod kernels;
mod loader;
mod optional;
mod render;
mod search;
mod supply;
mod symbols;
mod tree;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub use graph::Graph;
pub use host::Version;
pub use verdict::Verdict;

use crate::elf::Cpu;
use crate::model::{Lock, Rules};
use crate::report::with_hint;
use crate::runtime::host::Host;
use loader::{Process, Target};
use tree::{Id, Tree};
use verdict::{Finding, Kind, Library, Need};

/// What the bundle is held to.
#[derive(Default)]
pub struct Options {
    /// By default, that of most files.
    pub cpu: Option<Cpu>,
    pub gpu_targets: Vec<String>,
    pub host: Host,
    pub rules: Rules,
    pub max_glibc: Option<Version>,
    pub max_glibcxx: Option<Version>,
    /// Where to look for the package that would meet a need.
    pub lock: Option<Lock>,
}

/// Checks a directory, or one file and what its search path leads to.
pub fn check(path: &Path, options: &Options) -> Result<Verdict> {
    let context = || format!("cannot check {}", path.display());
    let tree = Tree::read(path, options.cpu).with_context(context)?;
    let mut checker = Checker {
        literals: dlopen::read_literals(&tree, &options.rules).with_context(context)?,
        tree: &tree,
        options,
        findings: tree.findings.iter().cloned().collect(),
        hints: BTreeSet::new(),
        host: host::Needs::default(),
        needs: BTreeMap::new(),
        bindings: BTreeMap::new(),
    };
    // A lock may rightly yield no library; otherwise an empty folder is a mistyped path.
    ensure!(
        !tree.files.is_empty() || !tree.findings.is_empty() || options.lock.is_some(),
        with_hint(
            format!(
                "{} has no shared library or dynamically linked program",
                path.display()
            ),
            "give the folder of a bundle, or a library",
        )
    );
    checker.load_everything();
    checker.check_files();
    checker.check_kernels();
    Ok(checker.into_verdict())
}

struct Checker<'a> {
    tree: &'a Tree,
    options: &'a Options,
    literals: BTreeMap<Id, dlopen::Literals<'a>>,
    findings: BTreeSet<Finding>,
    hints: BTreeSet<Finding>,
    host: host::Needs,
    /// Every file that was loaded, with what it needs and opens.
    needs: BTreeMap<Id, BTreeSet<Need>>,
    bindings: BTreeMap<Id, symbols::Bindings<'a>>,
}

impl<'a> Checker<'a> {
    /// Loads each file as it will be loaded: a library that others need through each of them,
    /// since it inherits their DT_RPATH and sees their symbols, and any other on its own.
    fn load_everything(&mut self) {
        let tree = self.tree;
        let needed: BTreeSet<&String> = (tree.subjects().flat_map(|id| &tree[id].needed)).collect();
        let is_needed = |id: &Id| tree[*id].names.iter().any(|name| needed.contains(name));
        let (inner, outer): (Vec<Id>, Vec<Id>) = tree.subjects().partition(is_needed);
        for id in outer {
            self.load(id);
        }
        for id in inner {
            if !self.needs.contains_key(&id) {
                self.load(id);
                continue;
            }
            let mut process = Process::new(tree, self.options);
            let (scope, _) = process.open(id);
            let mut alone = self.link(&process, &scope, id).0.into_iter();
            if !self.findings.iter().any(|it| it.file == tree[id].path)
                && let Some(mut first) = alone.next()
            {
                first.message = format!(
                    "loads only through another file; alone, it {}",
                    first.message
                );
                self.hints.insert(first);
            }
        }
    }

    fn load(&mut self, root: Id) {
        let mut process = Process::new(self.tree, self.options);
        let mut queue: Vec<Id> = [Some(root), self.plugin_host(root)]
            .into_iter()
            .flatten()
            .collect();
        // Only a program's libraries are visible to all that is opened later.
        let mut global = Vec::new();
        while let Some(next) = queue.pop() {
            let (mut scope, new) = process.open(next);
            scope.extend(&global);
            if next == root && self.tree[root].is_program {
                global.clone_from(&scope);
            }
            for id in new {
                let (findings, hints) = self.link(&process, &scope, id);
                self.findings.extend(findings);
                self.hints.extend(hints);
                for (name, target) in process.needs(id) {
                    self.record(id, name, target, false);
                }
                self.needs.entry(id).or_default();
                queue.extend(self.check_dlopen(&process, id));
            }
        }
    }

    /// The library that opens the files of the data folder that `plugin` is in.
    fn plugin_host(&self, plugin: Id) -> Option<Id> {
        let tree = self.tree;
        self.options.rules.data.iter().find_map(|rule| {
            tree.with_stem(&rule.by).find(|id| {
                tree[plugin]
                    .path
                    .starts_with(&kernels::folder(rule, &tree[*id]))
            })
        })
    }

    /// The findings and the hints of loading one file in a process.
    fn link(&mut self, process: &Process, scope: &[Id], id: Id) -> (Vec<Finding>, Vec<Finding>) {
        let lost = process
            .needs(id)
            .iter()
            .filter_map(|(name, target)| match target {
                Target::Missing(why) => Some(self.missing(id, "needs", name, why)),
                _ => None,
            });
        let mut outcome = (lost.collect(), self.optional_host_hints(process, id));
        self.check_symbols(process, scope, id, &mut outcome);
        outcome
    }

    fn missing(&self, id: Id, verb: &str, name: &str, why: &loader::Why) -> Finding {
        let (kind, reason) = why.explain();
        let message = format!("{verb} `{name}`, {reason}");
        Finding::new(kind, &self.tree[id].path, name, message).supplied_by(self.supplier(name))
    }

    fn record(&mut self, id: Id, name: &str, target: &Target, dlopen: bool) {
        if *target == Target::Host && self.options.host.supplies(name) {
            self.host.libraries.insert(name.to_owned());
        }
        self.needs.entry(id).or_default().insert(Need {
            name: name.to_owned(),
            path: target.file().map(|it| self.tree[it].path.clone()),
            host: *target == Target::Host,
            dlopen,
        });
    }

    /// What is wrong with a file however it is loaded.
    fn check_files(&mut self) {
        for file in self.needs.keys().map(|id| &self.tree[*id]) {
            for (entry, place) in &file.search.leaks {
                let mut optional = self.options.rules.optional_host_of(file.stem());
                if optional.any(|rule| rule.folders.contains(entry)) {
                    continue;
                }
                let message = format!("searches `{entry}`, {place}");
                let finding = Finding::new(Kind::EscapingPath, &file.path, entry, message);
                self.findings.insert(finding);
            }
        }
    }

    fn into_verdict(self) -> Verdict {
        let describe = |(id, needs): (Id, BTreeSet<Need>)| Library {
            path: self.tree[id].path.clone(),
            soname: self.tree[id].soname.clone(),
            size: self.tree[id].size,
            needs: needs.into_iter().collect(),
        };
        let mut files: Vec<Library> = self.needs.into_iter().map(describe).collect();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Verdict {
            ok: self.findings.is_empty(),
            cpu: self.tree.cpu,
            findings: self.findings.into_iter().collect(),
            hints: self.hints.into_iter().collect(),
            host: self.host,
            files,
        }
    }
}
