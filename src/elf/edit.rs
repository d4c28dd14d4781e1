//! Applies edits to dynamic tables in memory.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use object::elf::{self, DynamicTag};

use super::tables::{Tables, is_defined};
use super::versions::{HIDDEN, UNVERSIONED};
use crate::report::with_hint;

/// Changes to a file's dynamic tables, applied in one pass.
///
/// Libraries are removed, then replaced, then added; the search path is set, then entries are
/// removed, then added. Replacements and renames each happen at once, so two names can swap.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Edits {
    pub soname: Option<String>,
    pub add_needed: Vec<String>,
    pub remove_needed: Vec<String>,
    pub replace_needed: BTreeMap<String, String>,
    pub set_rpath: Option<String>,
    pub add_rpath: Vec<String>,
    pub remove_rpath: Vec<String>,
    pub rename_dynamic_symbols: BTreeMap<String, String>,
    /// Stops the file from asking for an executable stack.
    pub clear_execstack: bool,
    /// Makes an edit of an absent symbol, library or search path an error, not a warning.
    pub strict: bool,
}

/// Edited tables, whose addresses are still the input's.
pub(super) struct Edited {
    pub tables: Tables,
    /// The new index of each symbol; empty if none moved.
    pub new_index: Vec<u32>,
    /// What the edits name and the file lacks.
    pub absent: Vec<String>,
}

impl Edits {
    pub(super) fn touches_tables(&self) -> bool {
        let none = Self {
            strict: self.strict,
            clear_execstack: self.clear_execstack,
            ..Self::default()
        };
        *self != none
    }

    pub(super) fn touches_rpath(&self) -> bool {
        self.set_rpath.is_some() || !self.add_rpath.is_empty() || !self.remove_rpath.is_empty()
    }

    pub(super) fn validate(&self) -> Result<()> {
        let pairs = self
            .replace_needed
            .iter()
            .chain(&self.rename_dynamic_symbols);
        let names = (self.soname.iter().chain(&self.add_needed))
            .chain(&self.remove_needed)
            .chain(pairs.flat_map(|(old, new)| [old, new]));
        for name in names.clone() {
            ensure!(!name.is_empty(), "a library or symbol name is empty");
        }
        for text in names.chain(&self.set_rpath).chain(&self.add_rpath) {
            ensure!(!text.contains('\0'), "`{text}` contains a NUL byte");
        }
        Ok(())
    }

    pub(super) fn apply(&self, tables: &Tables) -> Result<Edited> {
        let mut edited = Edited {
            tables: tables.clone(),
            new_index: Vec::new(),
            absent: Vec::new(),
        };
        edited.edit_needed(self)?;
        if let Some(soname) = &self.soname {
            (edited.tables).set_string(elf::DT_SONAME, soname.as_bytes())?;
        }
        if self.touches_rpath() {
            edited.edit_rpath(self)?;
        }
        edited.rename(&self.rename_dynamic_symbols)?;
        Ok(edited)
    }
}

impl Tables {
    /// The offset of a string, which is appended unless the table has it.
    pub(super) fn intern(&mut self, text: &[u8]) -> Result<u32> {
        let terminated = [text, &[0]].concat();
        let offset = memchr::memmem::find(&self.strings, &terminated).unwrap_or_else(|| {
            self.strings.extend(&terminated);
            self.strings.len() - terminated.len()
        });
        self.settle_string(offset)
    }

    /// Like [`Self::intern`] for many strings, with one pass over the table. Only whole strings are shared.
    fn intern_all<'t>(
        &mut self,
        texts: impl Iterator<Item = &'t str>,
    ) -> Result<BTreeMap<&'t str, u32>> {
        let mut found: BTreeMap<&str, Option<usize>> = texts.map(|text| (text, None)).collect();
        let mut start = 0;
        for string in self.strings.split_inclusive(|byte| *byte == 0) {
            let text = string
                .strip_suffix(&[0])
                .and_then(|text| str::from_utf8(text).ok());
            if let Some(offset) = text.and_then(|text| found.get_mut(text)) {
                offset.get_or_insert(start);
            }
            start += string.len();
        }
        let place = |(text, offset): (&'t str, Option<usize>)| {
            let end = self.strings.len();
            if offset.is_none() {
                self.strings.extend(text.bytes().chain([0]));
            }
            Ok((text, self.settle_string(offset.unwrap_or(end))?))
        };
        found.into_iter().map(place).collect()
    }

    /// Records the table's size, after a string was put at `offset`.
    fn settle_string(&mut self, offset: usize) -> Result<u32> {
        self.dynamic.set(elf::DT_STRSZ, self.strings.len() as u64);
        u32::try_from(offset).context("the dynamic strings would pass 4 GiB")
    }

    fn set_string(&mut self, tag: DynamicTag, text: &[u8]) -> Result<()> {
        let old = self.dynamic.get(tag);
        if old.is_some_and(|old| self.string(old) == text) {
            return Ok(());
        }
        let offset = self.intern(text)?.into();
        if old.is_some() {
            self.dynamic.set(tag, offset);
        } else {
            let last_needed = (self.dynamic.0.iter()).rposition(|entry| entry.0 == elf::DT_NEEDED);
            let at = last_needed.map_or(0, |last| last + 1);
            self.dynamic.0.insert(at, (tag, offset));
        }
        Ok(())
    }

    /// Writes a search path over the old one, if that has room. The table then need not move, and
    /// the file keeps no trace of the folders that it was built in.
    fn overwrite_rpath(&mut self, path: &[u8]) -> bool {
        let Some(start) = self.dynamic.get(elf::DT_RPATH) else {
            return false;
        };
        let end = start + self.string(start).len() as u64;
        // A linker stores a name that ends another only once, so either may be part of the other.
        let is_whole = (start.checked_sub(1)).is_some_and(|before| self.string(before).is_empty());
        let shared = self.name_offsets().filter(|at| (start..end).contains(at));
        let own_end = shared.min().unwrap_or(end);
        let has_room = (path.len() as u64) < own_end - start;
        if is_whole && has_room {
            let own = &mut self.strings[start as usize..own_end as usize];
            own.fill(0);
            own[..path.len()].copy_from_slice(path);
        }
        is_whole && has_room
    }

    fn needs_library(&self, name: &[u8]) -> bool {
        (self.dynamic.all(elf::DT_NEEDED)).any(|offset| self.string(offset) == name)
    }

    /// The loader aborts on a version need whose library is not loaded, so the needs of a removed
    /// library go, and the symbols that used them become unversioned.
    fn drop_version_needs(&mut self, library: &[u8]) {
        let (dropped, kept): (Vec<_>, _) = (std::mem::take(&mut self.needs).into_iter())
            .partition(|need| self.string(need.file) == library);
        self.needs = kept;
        if dropped.is_empty() {
            return;
        }
        let versions = dropped.iter().flat_map(|need| &need.versions);
        let indexes: BTreeSet<u16> = versions.map(|version| version.index & !HIDDEN).collect();
        for version in &mut self.versions {
            if indexes.contains(&(*version & !HIDDEN)) {
                *version = UNVERSIONED;
            }
        }
        (self.dynamic).set(elf::DT_VERNEEDNUM, self.needs.len() as u64);
        if self.needs.is_empty() {
            self.dynamic.remove(elf::DT_VERNEED);
            self.dynamic.remove(elf::DT_VERNEEDNUM);
            // The loader crashes on indexes with no table to look them up in.
            if self.definitions.is_empty() {
                self.dynamic.remove(elf::DT_VERSYM);
                self.versions.clear();
            }
        }
    }
}

impl Edited {
    fn edit_needed(&mut self, edits: &Edits) -> Result<()> {
        let (tables, removed) = (&mut self.tables, &edits.remove_needed);
        for name in removed.iter().chain(edits.replace_needed.keys()) {
            if !tables.needs_library(name.as_bytes()) {
                self.absent.push(format!("does not need `{name}`"));
            }
        }
        let replacement = |name: &[u8]| edits.replace_needed.get(str::from_utf8(name).ok()?);
        let is_removed = |name: &[u8]| removed.iter().any(|gone| gone.as_bytes() == name);
        let mut entries = Vec::new();
        let mut names = Vec::new();
        for (tag, mut value) in tables.dynamic.0.clone() {
            if tag == elf::DT_NEEDED {
                let mut name = tables.string(value).to_vec();
                if is_removed(&name) {
                    continue;
                }
                if let Some(new) = replacement(&name) {
                    name = new.clone().into_bytes();
                    value = tables.intern(&name)?.into();
                }
                let is_new = |new: &String| new.as_bytes() == name;
                if edits.replace_needed.values().any(is_new) && names.contains(&name) {
                    continue;
                }
                names.push(name);
            }
            entries.push((tag, value));
        }
        // Added libraries come first, so that their symbols win.
        let mut added = Vec::new();
        for name in edits.add_needed.iter().map(|name| name.as_bytes().to_vec()) {
            if !names.contains(&name) {
                added.push((elf::DT_NEEDED, tables.intern(&name)?.into()));
                names.push(name);
            }
        }
        tables.dynamic.0 = [added, entries].concat();
        (tables.dynamic).set(elf::DT_STRSZ, tables.strings.len() as u64);
        for name in &edits.remove_needed {
            if !edits.add_needed.contains(name) {
                tables.drop_version_needs(name.as_bytes());
            }
        }
        for index in 0..tables.needs.len() {
            let old = tables.string(tables.needs[index].file);

            if let Some(new) = replacement(old).filter(|_| !is_removed(old)) {
                tables.needs[index].file = tables.intern(new.as_bytes())?;
            }
        }
        Ok(())
    }

    fn edit_rpath(&mut self, edits: &Edits) -> Result<()> {
        let tables = &mut self.tables;
        let in_force = (tables.dynamic.get(elf::DT_RUNPATH)).or(tables.dynamic.get(elf::DT_RPATH));
        let start = match &edits.set_rpath {
            Some(path) => path.as_bytes(),
            None => in_force.map_or(&[][..], |offset| tables.string(offset)),
        };
        let mut path: Vec<&[u8]> = start.split(|byte| *byte == b':').collect();
        path.retain(|_| !start.is_empty());
        for entry in edits.remove_rpath.iter().flat_map(|list| list.split(':')) {
            if !path.contains(&entry.as_bytes()) {
                self.absent.push(format!("does not search `{entry}`"));
            }
            path.retain(|kept| *kept != entry.as_bytes());
        }
        for entry in edits.add_rpath.iter().flat_map(|list| list.split(':')) {
            // An empty entry would mean the working directory.
            if !entry.is_empty() && !path.contains(&entry.as_bytes()) {
                path.push(entry.as_bytes());
            }
        }
        let path = path.join(&b':');
        if tables.dynamic.get(elf::DT_RUNPATH).is_some() {
            tables.dynamic.remove(elf::DT_RPATH);
            let runpaths = (tables.dynamic.0.iter_mut()).filter(|entry| entry.0 == elf::DT_RUNPATH);
            runpaths.for_each(|entry| entry.0 = elf::DT_RPATH);
        }
        if path.is_empty() {
            tables.dynamic.remove(elf::DT_RPATH);
            return Ok(());
        }
        if tables.overwrite_rpath(&path) {
            return Ok(());
        }
        tables.set_string(elf::DT_RPATH, &path)
    }

    fn rename(&mut self, renames: &BTreeMap<String, String>) -> Result<()> {
        let tables = &mut self.tables;
        let (mut used, mut new_names) = (BTreeSet::new(), BTreeMap::new());
        for index in (1..tables.symbols.len()).take_while(|_| !renames.is_empty()) {
            let name = str::from_utf8(tables.name(&tables.symbols[index])).unwrap_or("");
            if let Some(new) = renames.get(name) {
                used.insert(new);
                new_names.extend((name != new).then_some((index, new.as_str())));
            }
        }
        // Names that share a new one, such as `fopen` and `fopen64`, are alternatives.
        let unused = renames.iter().filter(|(_, new)| !used.contains(new));
        (self.absent).extend(unused.map(|(name, _)| format!("has no symbol `{name}`")));
        if new_names.is_empty() {
            return Ok(());
        }
        let offsets = tables.intern_all(new_names.values().copied())?;
        for (&index, new) in &new_names {
            tables.symbols[index].st_name = offsets[new].into();
            // The version belonged to the old name in the old library.
            if tables.version_need(index).is_some() {
                tables.versions[index] = UNVERSIONED;
            }
        }
        let renamed = Vec::from_iter(new_names.into_keys());
        refuse_clashes(tables, &renamed)?;
        self.rehash(&renamed);
        Ok(())
    }

    /// Rebuilds the hash tables, and sorts the symbols as the GNU one demands.
    fn rehash(&mut self, renamed: &[usize]) {
        let tables = &mut self.tables;
        let mut gnu = (tables.gnu).take_if(|gnu| renamed.iter().any(|at| gnu.covers(*at)));
        if let Some(gnu) = &gnu {
            let mut order: Vec<usize> = (0..tables.symbols.len()).collect();
            order[gnu.first..]
                .sort_by_cached_key(|at| gnu.bucket(tables.name(&tables.symbols[*at])));
            tables.symbols = order.iter().map(|old| tables.symbols[*old]).collect();
            if !tables.versions.is_empty() {
                tables.versions = order.iter().map(|old| tables.versions[*old]).collect();
            }
            if !order.is_sorted() {
                self.new_index = vec![0; order.len()];
                (order.iter().zip(0..)).for_each(|(old, new)| self.new_index[*old] = new);
            }
        }
        let mut sysv = tables.sysv.take();
        let names: Vec<&[u8]> = tables.symbols.iter().map(|sym| tables.name(sym)).collect();
        gnu.iter_mut().for_each(|table| table.rebuild(&names));
        sysv.iter_mut().for_each(|table| table.rebuild(&names));
        tables.gnu = gnu.or(tables.gnu.take());
        tables.sysv = sysv;
    }
}

/// Many imports may share a name, but a lookup must never have two definitions to choose from.
fn refuse_clashes(tables: &Tables, renamed: &[usize]) -> Result<()> {
    let definitions = renamed
        .iter()
        .filter(|index| is_defined(&tables.symbols[**index]));
    let mut by_name: BTreeMap<&[u8], Vec<usize>> =
        (definitions.map(|index| (tables.name(&tables.symbols[*index]), Vec::new()))).collect();
    for (index, symbol) in tables.symbols.iter().enumerate() {
        let Some(others) = by_name.get_mut(tables.name(symbol)) else {
            continue;
        };
        let clashes = |other: &usize| {
            let (a, b) = (tables.version(index), tables.version(*other));
            a & !HIDDEN == b & !HIDDEN || (a | b) & HIDDEN == 0
        };
        if is_defined(symbol) {
            if others.iter().any(clashes) {
                let name = String::from_utf8_lossy(tables.name(symbol));
                bail!(with_hint(
                    format!("it would define `{name}` twice"),
                    "rename the other definition too, or choose another name",
                ));
            }
            others.push(index);
        }
    }
    Ok(())
}
