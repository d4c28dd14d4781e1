//! Loads each file as it will be loaded: a program by starting it, a library that others need
//! through each of them, and any other library with `dlopen`.
//!
//! A library inherits the DT_RPATH of the files that lead to it and sees their symbols, so in
//! general it must be linked again in each process. Most libraries stand alone, though: they find
//! all that they need through their own search path. Those are linked once, which keeps the work
//! linear in the number of files.

use std::collections::{BTreeSet, HashSet};

use super::checker::{Checker, Standalone};
use super::link::Link;
use super::setting::Setting;
use crate::graph;
use crate::path::base_name;
use crate::runtime::loader::folders::Variant;
use crate::runtime::loader::process::{Process, Resolution};
use crate::runtime::loader::tree::{Id, Tree};

/// The file names of a file's dependencies.
fn names_in(tree: &Tree, id: Id) -> impl Iterator<Item = &str> {
    (tree[id].dependencies.iter()).map(|dependency| base_name(&dependency.name))
}

/// The files that a file may get for a name, going by that alone.
fn libraries_named<'t>(tree: &'t Tree, name: &'t str) -> impl Iterator<Item = Id> {
    tree.with_name(name).filter(|id| !tree[*id].is_program)
}

/// A file leads to names, and a name to files. Many files may need one name that many have.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step<'t> {
    File(Id),
    Name(&'t str),
}

/// The subjects and all that they name, each before those that it names unless they form a cycle.
fn users_first(tree: &Tree) -> Vec<Id> {
    let after = |step| match step {
        Step::File(id) => Vec::from_iter(names_in(tree, id).map(Step::Name)).into_iter(),
        Step::Name(name) => Vec::from_iter(libraries_named(tree, name).map(Step::File)).into_iter(),
    };
    let (mut finished, mut seen) = (Vec::new(), HashSet::new());
    for start in tree.subjects().map(Step::File) {
        let mut path = Vec::from_iter(seen.insert(start).then(|| (start, after(start))));
        while let Some((step, rest)) = path.last_mut() {
            if let Some(next) = rest.find(|next| seen.insert(*next)) {
                path.push((next, after(next)));
                continue;
            }
            if let Step::File(id) = step {
                finished.push(*id);
            }
            path.pop();
        }
    }
    finished.reverse();
    finished
}

impl Setting<'_> {
    /// Whether no process could get anything else for this name.
    fn is_only_answer(&self, name: &str, target: &Resolution) -> bool {
        let (holders, namesakes) = (self.tree.holders(name), self.tree.with_soname(name));
        match target.file() {
            Some(id) => {
                holders == [self.tree[id].folder]
                    && self
                        .tree
                        .with_name(name)
                        .chain(namesakes.iter().copied())
                        .all(|other| other == id)
                    && !self.tree[id].has_twin
                    && !self.options.host.supplies(name)
            }
            None => holders.is_empty() && namesakes.is_empty(),
        }
    }
}

impl<'a> Checker<'a> {
    pub(super) fn load_everything(&mut self) {
        let tree = self.setting.tree;
        let order = users_first(tree);
        self.find_standalone(&order);
        let variants = self.setting.variants();
        let needed_by = |is_program: bool| -> HashSet<Id> {
            let users = tree
                .subjects()
                .filter(|id| tree[*id].is_program == is_program);
            let names: HashSet<&str> = users.flat_map(|id| names_in(tree, id)).collect();
            (names.iter().flat_map(|name| libraries_named(tree, name))).collect()
        };
        let (by_programs, mut needed) = (needed_by(true), needed_by(false));
        // A plugin is opened too, though a program links it.
        needed.extend(
            by_programs
                .iter()
                .filter(|id| self.plugin_host(**id).is_none()),
        );
        let subjects = order.into_iter().filter(|id| tree[*id].is_subject);
        let (inner, outer): (Vec<Id>, Vec<Id>) = subjects.partition(|id| needed.contains(id));
        let mut loaded_by_others = Vec::new();
        for id in outer.into_iter().chain(inner) {
            if needed.contains(&id) && self.needs.contains_key(&id) {
                loaded_by_others.push(id);
            } else if self.standalone.get(&id).is_some_and(|one| one.is_closed)
                && self.plugin_host(id).is_none()
            {
                self.load_closed(vec![id], true);
            } else if !self.start_closed(id) {
                variants.iter().for_each(|variant| self.run(id, *variant));
            }
        }
        self.hint_at_faults_alone(loaded_by_others, &by_programs);
    }

    /// Links a file with only the libraries that it names, if no other could change the result.
    fn link_alone(&mut self, id: Id) -> Option<(Link, Vec<Id>)> {
        let setting = self.setting;
        let mut process = Process::new(setting.machine(), id, Variant::BASELINE);
        let scope = process.open_shallow(id);
        let link = setting.link(&process, &scope, id);
        let mut answers = (process
            .needs(id)
            .iter()
            .map(|(name, target)| (name, target)))
        .chain(&process.requested);
        // The libraries' links assume libc, which a program need not have loaded.
        let has_libc =
            (setting.system.library("libc.so.6")).is_some_and(|libc| scope.system.contains(&libc));
        let stands_alone = link.findings.is_empty()
            && (has_libc || process.program.is_none())
            && !scope.lacks_a_library
            && link.static_tls.is_empty()
            && !link.depends_on_process
            && !(setting.tree[id].dependencies.iter()).any(|dependency| dependency.is_filtee)
            && answers.all(|(name, target)| setting.is_only_answer(name, target))
            && !self.literals(id).mentions_any();
        let dependencies = process
            .needs(id)
            .iter()
            .filter_map(|(_, target)| target.file());
        stands_alone.then(|| (link, dependencies.collect()))
    }

    fn find_standalone(&mut self, files: &[Id]) {
        let tree = self.setting.tree;
        let mut users = vec![Vec::new(); tree.files.len()];
        for &id in files.iter().filter(|id| !tree[**id].is_program) {
            if let Some((link, dependencies)) = self.link_alone(id) {
                dependencies
                    .iter()
                    .for_each(|dependency| users[*dependency].push(id));
                let one = Standalone {
                    needs_python: link.uses_python,
                    link: Some(link),
                    dependencies,
                    is_closed: true,
                };
                self.standalone.insert(id, one);
            }
        }
        let with_users = |is_start: &dyn Fn(Option<&Standalone>) -> bool| {
            let start = (0..users.len()).filter(|id| is_start(self.standalone.get(id)));
            graph::closure(start, |id| users[*id].clone())
        };
        let open = with_users(&|one| one.is_none());
        let with_python = with_users(&|one| one.is_some_and(|one| one.needs_python));
        for (id, one) in &mut self.standalone {
            (one.is_closed, one.needs_python) = (!open.contains(id), with_python.contains(id));
        }
    }

    /// Checks libraries whose dependencies are all known to load alone, so that no `Process` need be modelled for them.
    fn load_closed(&mut self, mut pending: Vec<Id>, is_opened: bool) {
        while let Some(id) = pending.pop() {
            let done = if is_opened {
                &mut self.opened_closed
            } else {
                &mut self.started_closed
            };
            if done.insert(id) {
                self.record_standalone(id);
                if is_opened {
                    self.findings.extend(self.setting.refusal_of_dlopen(id));
                }
                pending.extend(&self.standalone[&id].dependencies);
            }
        }
    }

    /// Checks a program in that way, if it and its libraries allow. Returns whether they do.
    fn start_closed(&mut self, id: Id) -> bool {
        let is_program = self.setting.tree[id].is_program;
        let Some((link, dependencies)) = is_program.then(|| self.link_alone(id)).flatten() else {
            return false;
        };
        let suits =
            |id| (self.standalone.get(id)).is_some_and(|one| one.is_closed && !one.needs_python);
        let is_closed = dependencies.iter().all(suits);
        if is_closed {
            self.record(id, link);
            self.load_closed(dependencies, false);
        }
        is_closed
    }

    /// Returns whether the file stands alone.
    fn record_standalone(&mut self, id: Id) -> bool {
        if let Some(link) = self.standalone.get_mut(&id).and_then(|one| one.link.take()) {
            self.record(id, link);
        }
        self.standalone.contains_key(&id)
    }

    /// Starts a program or opens a library, and then opens what its files are known to open.
    pub(super) fn run(&mut self, root: Id, variant: Variant) {
        let setting = self.setting;
        let mut process = Process::new(setting.machine(), root, variant);
        let mut pending: Vec<Id> = [root].into_iter().chain(self.plugin_host(root)).collect();
        let (mut opened, mut static_tls) = (HashSet::new(), BTreeSet::new());
        while let Some(next) = pending.pop() {
            let (scope, new) = process.open(next);
            let is_opened = process.program != Some(next);
            if is_opened {
                (self.requirements).extend(setting.requirement_of_dlopen(&process, next));
            }
            for id in new {
                if is_opened {
                    opened.insert(id);
                    self.findings.extend(setting.refusal_of_dlopen(id));
                }
                // A standalone link assumes libc, which a program need not have loaded.
                if process.program.is_some() || !self.record_standalone(id) {
                    let mut link = setting.link(&process, &scope, id);
                    static_tls.append(&mut link.static_tls);
                    self.record(id, link);
                    pending.extend(self.check_dlopen(&process, id));
                }
            }
        }
        static_tls.retain(|id| opened.contains(id));
        self.check_static_tls(&static_tls);
        self.check_system_needs(&process);
    }

    /// The library that opens the files of the data folder that `plugin` is in.
    fn plugin_host(&self, plugin: Id) -> Option<Id> {
        let file = &self.setting.tree[plugin];
        let mut readers = self.data_folders.iter().filter(|_| !file.is_program);
        readers
            .find(|data| file.path.starts_with(&data.folder))
            .map(|data| data.reader)
    }
}
