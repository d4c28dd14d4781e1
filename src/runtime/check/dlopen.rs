//! The libraries that a file opens while it runs, as far as its string literals tell.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::{Context, Result};
use memchr::memmem;

use super::Checker;
use super::loader::{Process, Target, Why};
use super::tree::{File, Id, Tree};
use super::verdict::{Finding, Kind};
use crate::elf::Image;
use crate::model::Rules;
use crate::model::contents::stem;
use crate::parallel;

/// The longest name of a file.
const NAME_MAX: usize = 255;
/// Compilers split a `std::string`'s literal, and keep only this much of it in one piece.
const PIECE: usize = 16;
/// One large library can hold most of a bundle's literals, so threads share a file above this size.
const BYTES_A_SHARE: u64 = 16 << 20;

#[derive(Default)]
pub(super) struct Literals<'a> {
    /// Whole strings that look like another library's name.
    names: BTreeSet<String>,
    /// The stems in this file's rules that it mentions, and whether it cannot work without each.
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

/// Reads the subjects' literals on every core. Those of other files are read when they are loaded.
pub(super) fn read_literals<'a>(
    tree: &Tree,
    rules: &'a Rules,
) -> Result<HashMap<Id, Rc<Literals<'a>>>> {
    let shares_of = |id: Id| {
        let shares = (tree[id].size / BYTES_A_SHARE).clamp(1, 8) as usize;
        (0..shares).map(move |share| (id, (share, shares)))
    };
    let mut work: Vec<_> = tree.subjects().flat_map(shares_of).collect();
    work.sort_by_key(|(id, _)| Reverse(tree[*id].size));
    let parts = parallel::map(&work, |&(id, share)| {
        Literals::read(&tree[id], rules, share)
    });
    let mut all: HashMap<Id, Literals> = HashMap::new();
    for ((id, _), part) in work.into_iter().zip(parts) {
        let part = part.with_context(|| format!("cannot read {}", tree[id].path))?;
        let whole = all.entry(id).or_default();
        whole.names.extend(part.names);
        whole.known.extend(part.known);
        whole.is_direct = part.is_direct;
    }
    Ok(all
        .into_iter()
        .map(|(id, literals)| (id, Rc::new(literals)))
        .collect())
}

impl<'a> Literals<'a> {
    fn read(file: &File, rules: &'a Rules, share: (usize, usize)) -> Result<Self> {
        let mut patterns = Vec::new();
        for rule in rules.dlopen.iter().filter(|rule| rule.by == file.stem()) {
            patterns.extend(rule.needs.iter().map(|pattern| (pattern.as_str(), true)));
            patterns.extend(rule.tries.iter().map(|pattern| (pattern.as_str(), false)));
        }
        let mut openers = file
            .loadable
            .imports()
            .filter(|import| import.name.ends_with(b"dlopen"))
            .peekable();
        let mut literals = Self::default();
        if patterns.is_empty() && openers.peek().is_none() {
            return Ok(literals);
        }
        literals.is_direct = openers.any(|import| import.name == b"dlopen");
        Image::open(&file.on_disk)?.visit_literals(NAME_MAX as u64 + 1, share, |bytes| {
            let names = memmem::find_iter(bytes, b".so").filter_map(|dot| name_around(bytes, dot));
            literals.names.extend(names.map(str::to_owned));
            literals.known.extend(
                patterns
                    .iter()
                    .filter(|(pattern, _)| mentions(bytes, pattern)),
            );
        })?;
        Ok(literals)
    }

    pub fn mentions_any(&self) -> bool {
        !self.names.is_empty() || !self.known.is_empty()
    }
}

/// The name `lib….so[.N]…` that ends a string, given where its `.so` is.
fn name_around(bytes: &[u8], dot: usize) -> Option<&str> {
    let is_version = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
    let end = dot
        + 3
        + bytes[dot + 3..]
            .iter()
            .take(32)
            .take_while(is_version)
            .count();
    if bytes.get(end) != Some(&0) || bytes[end - 1] == b'.' {
        return None;
    }
    let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-+.".contains(byte);
    let length = bytes[..dot]
        .iter()
        .rev()
        .take(NAME_MAX)
        .take_while(is_name)
        .count();
    let word = str::from_utf8(&bytes[dot - length..end]).ok()?;
    word.find("lib")
        .map(|start| &word[start..])
        .filter(|name| stem(name) != "lib")
}

fn mentions(bytes: &[u8], pattern: &str) -> bool {
    let forms = match pattern.strip_suffix('*') {
        Some(start) => vec![start.to_owned()],
        None => vec![format!("{pattern}.so"), format!("{pattern}\0")],
    };
    let mut pieces = forms
        .iter()
        .map(|form| &form.as_bytes()[..form.len().min(PIECE)]);
    pieces.any(|piece| memmem::find(bytes, piece).is_some())
}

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
            let targets: Vec<Target> = names.iter().map(|name| process.resolve(id, name)).collect();
            // Where a file has several names for one library, it tries them in turn.
            let found = targets
                .iter()
                .position(|target| !target.is_missing())
                .unwrap_or(0);
            let (name, target) = (&names[found], &targets[found]);
            opened.extend(target.file());
            if let Target::Missing(why) = target {
                let mut files = setting.tree.files.iter();
                let why = match (why, files.find(|file| matches(pattern, file.stem()))) {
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
                .any(|(pattern, _)| matches(pattern, name))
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
            if let Target::Missing(why) = process.resolve(id, name) {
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
        pattern: &str,
    ) -> Vec<String> {
        let tree = self.setting.tree;
        let spelled = literals.names.iter().filter(|name| matches(pattern, name));
        let mut names: Vec<String> = spelled.rev().cloned().collect();
        if names.is_empty() || !literals.is_direct || pattern.ends_with('*') {
            // The name is put together at run time, so any version will do.
            let near = process
                .folders(id)
                .filter_map(|folder| tree.contents.get(&folder));
            let all = (near.flat_map(BTreeMap::keys))
                .chain(tree.files.iter().filter_map(|file| file.soname.as_ref()))
                .chain(&self.setting.options.host.added);
            names.extend(
                all.filter(|name| name.contains(".so") && matches(pattern, name))
                    .cloned(),
            );
        }
        if names.is_empty() {
            names.push(format!("{pattern}.so"));
        }
        names
    }
}
