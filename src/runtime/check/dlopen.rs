//! The libraries that a file opens while it runs, as far as its string literals tell.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use memchr::memmem;

use super::Checker;
use super::loader::{Process, Target, Why};
use super::tree::{File, Id, Tree};
use super::verdict::{Finding, Kind};
use crate::elf::Image;
use crate::model::Rules;
use crate::model::contents::stem;

/// The longest name of a file.
const NAME_MAX: usize = 255;
/// Compilers split a `std::string`'s literal, and keep only this much of it in one piece.
const PIECE: usize = 16;

#[derive(Default, Clone)]
pub(super) struct Literals<'a> {
    /// Whole strings that look like a library's name.
    names: BTreeSet<String>,
    /// The vendor's stems for this file that it mentions, and whether it cannot work without them.
    known: BTreeSet<(&'a str, bool)>,
    /// It calls `dlopen` itself, not a shim that may change the name.
    is_direct: bool,
}

/// Whether a library's name has a stem, of which a trailing `*` matches any ending.
pub(super) fn matches(pattern: &str, name: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => stem(name) == pattern,
    }
}

/// Reads, on every core, the files that may open others.
pub(super) fn read_literals<'a>(
    tree: &Tree,
    rules: &'a Rules,
) -> Result<BTreeMap<Id, Literals<'a>>> {
    let next = AtomicUsize::new(0);
    let work = || -> Result<Vec<(Id, Literals)>> {
        let ids = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let read = |id: Id| {
            let context = || format!("cannot read {}", tree[id].path);
            Ok((id, Literals::read(&tree[id], rules).with_context(context)?))
        };
        ids.take_while(|id| *id < tree.files.len())
            .map(read)
            .collect()
    };
    let cores = std::thread::available_parallelism().map_or(1, |it| it.get().min(8));
    std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..cores).map(|_| scope.spawn(work)).collect();
        let mut all = BTreeMap::from_iter(work()?);
        for helper in helpers {
            all.extend(
                helper
                    .join()
                    .unwrap_or_else(|it| std::panic::resume_unwind(it))?,
            );
        }
        Ok(all)
    })
}

impl<'a> Literals<'a> {
    fn read(file: &File, rules: &'a Rules) -> Result<Self> {
        let mut patterns = Vec::new();
        for rule in rules.dlopen.iter().filter(|it| it.by == file.stem()) {
            patterns.extend(rule.needs.iter().map(|it| (it.as_str(), true)));
            patterns.extend(rule.tries.iter().map(|it| (it.as_str(), false)));
        }
        let mut openers = (file.tables.imports())
            .filter(|it| it.name.ends_with(b"dlopen"))
            .peekable();
        let mut it = Self::default();
        if patterns.is_empty() && openers.peek().is_none() {
            return Ok(it);
        }
        it.is_direct = openers.any(|it| it.name == b"dlopen");
        Image::open(&file.on_disk)?.visit_literals(NAME_MAX as u64 + 1, |bytes| {
            let names = memmem::find_iter(bytes, b".so").filter_map(|at| name_around(bytes, at));
            it.names.extend(names.map(str::to_owned));
            it.known
                .extend(patterns.iter().filter(|(stem, _)| mentions(bytes, stem)));
        })?;
        Ok(it)
    }
}

/// The name `lib….so[.N]…` that ends a string, given where its `.so` is.
fn name_around(bytes: &[u8], at: usize) -> Option<&str> {
    let is_version = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
    let end = at
        + 3
        + bytes[at + 3..]
            .iter()
            .take(32)
            .take_while(is_version)
            .count();
    if bytes.get(end) != Some(&0) || bytes[end - 1] == b'.' {
        return None;
    }
    let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-+.".contains(byte);
    let length = bytes[..at]
        .iter()
        .rev()
        .take(NAME_MAX)
        .take_while(is_name)
        .count();
    let word = str::from_utf8(&bytes[at - length..end]).ok()?;
    word.find("lib")
        .map(|start| &word[start..])
        .filter(|it| stem(it) != "lib")
}

fn mentions(bytes: &[u8], pattern: &str) -> bool {
    let forms = match pattern.strip_suffix('*') {
        Some(start) => vec![start.to_owned()],
        None => vec![format!("{pattern}.so"), format!("{pattern}\0")],
    };
    let mut pieces = forms.iter().map(|it| &it.as_bytes()[..it.len().min(PIECE)]);
    pieces.any(|piece| memmem::find(bytes, piece).is_some())
}

impl Checker<'_> {
    /// Reports what a file would fail to open, and returns the files that it is known to open.
    pub(super) fn check_dlopen(&mut self, process: &Process, id: Id) -> Vec<Id> {
        let literals = self.literals.get(&id).cloned().unwrap_or_default();
        let mut opened = Vec::new();
        for (pattern, is_needed) in &literals.known {
            let names = self.candidates(process, id, &literals, pattern);
            let targets: Vec<Target> = names.iter().map(|it| process.resolve(id, it)).collect();
            // Where a file has several names for one library, it tries them in turn.
            let found = targets
                .iter()
                .position(|it| !matches!(it, Target::Missing(_)));
            let (name, target) = (&names[found.unwrap_or(0)], &targets[found.unwrap_or(0)]);
            opened.extend(target.file());
            if let Target::Missing(why) = target {
                let mut files = self.tree.files.iter();
                let why = match (why, files.find(|it| matches(pattern, it.stem()))) {
                    (Why::Absent, Some(other)) => Why::Misnamed(other.path.clone()),
                    _ => why.clone(),
                };
                let verb = if *is_needed { "opens" } else { "may open" };
                let finding = Finding {
                    kind: Kind::MissingDlopen,
                    ..self.missing(id, verb, name, &why)
                };
                // An optional library that is at hand was meant to be used.
                if !is_needed && finding.package.is_none() && why == Why::Absent {
                    self.hints.insert(finding);
                    continue;
                }
                self.findings.insert(finding);
            }
            self.record(id, name, target, true);
        }
        let is_known = |name: &str| literals.known.iter().any(|(it, _)| matches(it, name));
        let file = &self.tree.files[id];
        for name in literals
            .names
            .iter()
            .filter(|it| !is_known(it) && stem(it) != file.stem())
        {
            if let Target::Missing(why) = process.resolve(id, name) {
                let hint = self.missing(id, "may open", name, &why);
                self.hints.insert(Finding {
                    kind: Kind::MissingDlopen,
                    ..hint
                });
            }
        }
        opened
    }

    /// The names under which a file may ask for a library of the vendor's; never none.
    fn candidates(
        &self,
        process: &Process,
        id: Id,
        literals: &Literals,
        pattern: &str,
    ) -> Vec<String> {
        let spelled = literals.names.iter().filter(|it| matches(pattern, it));
        let mut names: Vec<String> = spelled.rev().cloned().collect();
        if names.is_empty() || !literals.is_direct || pattern.ends_with('*') {
            // The name is put together at run time, so any version will do.
            let folders = process.folders(id);
            let near = folders.iter().filter_map(|it| self.tree.entries.get(it));
            let all = (near.flat_map(BTreeMap::keys))
                .chain(self.tree.files.iter().filter_map(|it| it.soname.as_ref()))
                .chain(&self.options.host.added);
            names.extend(
                all.filter(|it| it.contains(".so") && matches(pattern, it))
                    .cloned(),
            );
        }
        if names.is_empty() {
            names.push(format!("{pattern}.so"));
        }
        names
    }
}
