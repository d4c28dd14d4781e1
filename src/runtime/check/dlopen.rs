//! The libraries that a file opens while it runs, as far as its string literals tell.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::checker::Checker;
use super::literals::Literals;
use super::verdict::{Finding, Kind};
use crate::model::contents::stem;
use crate::model::rules::StemPattern;
use crate::runtime::loader::process::{Process, Resolution, Why};
use crate::runtime::loader::tree::Id;

impl<'a> Checker<'a> {
    pub(super) fn literals(&mut self, id: Id) -> Rc<Literals<'a>> {
        let (file, rules) = (&self.setting.tree[id], &self.setting.options.rules);
        let read = || {
            Rc::new(Literals::read(file, rules, (0, 1)).unwrap_or_else(|error| {
                let message = format!("cannot be read: {error:#}");
                self.findings
                    .insert(Finding::new(Kind::Unreadable, &file.path, "", message));
                Literals::default()
            }))
        };
        self.literals.entry(id).or_insert_with(read).clone()
    }

    /// Reports what a file would fail to open, and returns the files that it is known to open.
    pub(super) fn check_dlopen(&mut self, process: &Process, id: Id) -> Vec<Id> {
        let (setting, literals) = (self.setting, self.literals(id));
        let missing = |verb: &str, name: &str, why: &Why| Finding {
            kind: Kind::MissingDlopen,
            ..setting.missing(id, verb, name, why)
        };
        let mut opened = Vec::new();
        for (pattern, is_needed) in &literals.known {
            let names = self.candidates(process, id, &literals, pattern);
            let targets: Vec<Resolution> =
                names.iter().map(|name| process.resolve(id, name)).collect();
            // Where a file has several names for one library, it tries them in turn.
            let found = targets
                .iter()
                .position(|target| !target.is_missing())
                .unwrap_or(0);
            let (name, target) = (&names[found], &targets[found]);
            opened.extend(target.file());
            if let Resolution::Missing(why) = target {
                let mut files = setting.tree.files.iter();
                let why = match (why, files.find(|file| pattern.matches(file.stem()))) {
                    (Why::Absent, Some(other)) => Why::Misnamed(other.path.clone()),
                    _ => why.clone(),
                };
                let finding = missing(if *is_needed { "opens" } else { "may open" }, name, &why);
                // An optional library that is at hand was meant to be used.
                let is_certain = *is_needed || finding.package.is_some() || why != Why::Absent;
                self.report(is_certain, finding);
                if !is_certain {
                    continue;
                }
            }
            self.record_need(id, setting.need(name, target, true));
        }
        let is_known = |name: &str| {
            literals
                .known
                .iter()
                .any(|(pattern, _)| pattern.matches(name))
        };
        // Compilers mention `libc.so` and its like in order to link, not to open them.
        let is_system = |name: &str| {
            setting
                .system
                .libraries
                .iter()
                .any(|library| stem(library.soname) == stem(name))
        };
        let is_other = |name: &&String| {
            !is_known(name) && !is_system(name) && stem(name) != setting.tree[id].stem()
        };
        for name in literals.names.iter().filter(is_other) {
            if let Resolution::Missing(why) = process.resolve(id, name) {
                self.hints.insert(missing("may open", name, &why));
            }
        }
        opened
    }

    /// The names under which a file may ask for a library that its rules name; never none.
    fn candidates(
        &self,
        process: &Process,
        id: Id,
        literals: &Literals,
        pattern: &StemPattern,
    ) -> Vec<String> {
        let tree = self.setting.tree;
        let spelled = literals.names.iter().filter(|name| pattern.matches(name));
        let mut names: Vec<String> = spelled.rev().cloned().collect();
        if names.is_empty() || !literals.is_direct || pattern.prefix().is_some() {
            // The name is put together at run time, so any version will do.
            let near = process
                .folders(id)
                .filter_map(|folder| tree.contents.get(&folder));
            let all = (near.flat_map(BTreeMap::keys))
                .chain(tree.files.iter().filter_map(|file| file.soname.as_ref()))
                .chain(&self.setting.options.host.added);
            names.extend(
                all.filter(|name| name.contains(".so") && pattern.matches(name))
                    .cloned(),
            );
        }
        if names.is_empty() {
            names.push(format!("{pattern}.so"));
        }
        names
    }
}
