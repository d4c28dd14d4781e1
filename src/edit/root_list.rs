//! Edits a manifest's `packages` list in place. Every other byte of its text stays as it is.
//!
//! `toml_edit` cannot promise that: it drops carriage returns, and gives a line's comment to the next entry.

use std::cmp::Ordering;
use std::ops::Range;

use anyhow::{Context, Result};
use toml::de::DeTable;

use crate::apt::Dependency;
use crate::apt::relation::Operator;
use crate::model::{Lock, Manifest};
use crate::report::{self, with_hint};
use crate::{sdk, text};

/// A valid manifest's text.
pub struct RootList {
    text: String,
}

/// Where the list and its entries are in the text.
struct List {
    span: Range<usize>,
    entries: Vec<(Range<usize>, Dependency)>,
}

/// Whether two entries are about the same packages and arches, whatever versions they ask for.
fn has_same_names(a: &Dependency, b: &Dependency) -> bool {
    let (a, b) = (&a.alternatives, &b.alternatives);
    a.len() == b.len()
        && a.iter()
            .zip(b)
            .all(|(a, b)| a.name == b.name && a.arches == b.arches)
}

/// Whether an entry allows only greater versions than some, or only less.
fn side(entry: &Dependency) -> Option<Ordering> {
    let [relation] = &entry.alternatives[..] else {
        return None;
    };
    match relation.constraint.as_ref()?.operator {
        Operator::Less | Operator::AtMost => Some(Ordering::Less),
        Operator::Equal => None,
        Operator::AtLeast | Operator::Greater => Some(Ordering::Greater),
    }
}

impl RootList {
    pub fn new(text: String) -> Self {
        Self { text }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn manifest(&self) -> Result<Manifest> {
        Manifest::parse(&self.text, sdk::normalise)
    }

    /// The line end for a new line at `place`: that of the line before it, else of the first.
    fn line_end(&self, place: usize) -> &'static str {
        let end = self.text[..place].rfind('\n').or(self.text.find('\n'));
        if end.is_some_and(|end| self.text[..end].ends_with('\r')) {
            "\r\n"
        } else {
            "\n"
        }
    }

    fn insert_lines(&mut self, place: usize, lines: &str) {
        let lines = lines.replace('\n', self.line_end(place));
        self.text.insert_str(place, &lines);
    }

    fn list(&self) -> Result<Option<List>> {
        let table = DeTable::parse(&self.text)?;
        let Some(value) = table.get_ref().get("packages") else {
            return Ok(None);
        };
        let items = value
            .get_ref()
            .as_array()
            .context("`packages` is not a list")?;
        let entries = items.iter().map(|item| {
            let text = item
                .get_ref()
                .as_str()
                .context("an entry of `packages` is not a string")?;
            Ok((item.span(), text.parse()?))
        });
        Ok(Some(List {
            span: value.span(),
            entries: entries.collect::<Result<_>>()?,
        }))
    }

    /// Adds a root, or gives a listed one the version that `root` asks for.
    pub fn add(&mut self, root: &Dependency) -> Result<()> {
        let literal = format!("\"{root}\"");
        let Some(list) = self.list()? else {
            self.start_list(&literal);
            return Ok(());
        };
        let asks_for_version = root
            .alternatives
            .iter()
            .any(|relation| relation.constraint.is_some());
        let listed: Vec<_> = list
            .entries
            .iter()
            .filter(|(_, old)| has_same_names(old, root))
            .collect();
        let known = (listed.iter()).find(|(_, old)| !asks_for_version || old == root);
        if let Some((_, old)) = known {
            report::note(format_args!("`{old}` is already in `packages`"));
            return Ok(());
        }
        // Of several entries, a bound on the other side stays.
        let is_replaced = |old: &Dependency| {
            listed.len() == 1
                || side(old)
                    .zip(side(root))
                    .is_none_or(|(old, new)| old == new)
        };
        let mut replaced = listed.iter().filter(|(_, old)| is_replaced(old));
        let Some((first, _)) = replaced.next() else {
            self.insert(&list, &root.to_string(), &literal);
            return Ok(());
        };
        for (span, _) in replaced.rev() {
            self.delete(span.clone());
        }
        self.text.replace_range(first.clone(), &literal);
        Ok(())
    }

    /// Puts a new list after the file's opening comment, unless that comment is about what follows it.
    fn start_list(&mut self, literal: &str) {
        let (mut place, mut end) = (0, 0);
        let is_filler = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
        for line in self.text.split_inclusive('\n').take_while(is_filler) {
            end += line.len();
            if line.trim().is_empty() && line.ends_with('\n') {
                place = end;
            }
        }
        let gap = if self.text[end..].trim_start().starts_with('[') {
            "\n"
        } else {
            ""
        };
        self.insert_lines(place, &format!("packages = [{literal}]\n{gap}"));
    }

    /// The start of the line that a place is on, if only white space lies between.
    fn line_start(&self, place: usize) -> Option<usize> {
        let start = self.text[..place].trim_end_matches([' ', '\t']).len();
        self.text[..start].ends_with('\n').then_some(start)
    }

    /// The place of the comma that follows an entry.
    fn comma_after(&self, entry_end: usize) -> Option<usize> {
        let mut rest = self.text[entry_end..].trim_start();
        while rest.starts_with('#') {
            rest = rest.split_once('\n')?.1.trim_start();
        }
        rest.starts_with(',').then(|| self.text.len() - rest.len())
    }

    /// The start of the next line, if only a comment is left on this one.
    fn next_line(&self, place: usize) -> Option<usize> {
        let (rest, _) = self.text[place..].split_once('\n')?;
        (rest.trim().is_empty() || rest.trim_start().starts_with('#'))
            .then_some(place + rest.len() + 1)
    }

    /// Keeps a sorted list sorted, and otherwise appends. A list with an entry on each line stays so.
    fn insert(&mut self, list: &List, root: &str, literal: &str) {
        let is_sorted = list
            .entries
            .is_sorted_by_key(|(_, entry)| entry.to_string());
        let next = list
            .entries
            .iter()
            .find(|(_, entry)| is_sorted && *entry.to_string() > *root);
        if let Some((next, _)) = next {
            let Some(start) = self.line_start(next.start) else {
                return self.text.insert_str(next.start, &format!("{literal}, "));
            };
            // The comments above an entry stay with it.
            let above = self.text[..start].split_inclusive('\n').rev();
            let comments = above.take_while(|line| line.trim_start().starts_with('#'));
            let place = start - comments.map(str::len).sum::<usize>();
            let line = format!("{}{literal},\n", &self.text[start..next.start]);
            return self.insert_lines(place, &line);
        }
        let Some((last, _)) = list.entries.last() else {
            let bracket = list.span.end - 1;
            return match self.line_start(bracket) {
                Some(start) => self.insert_lines(start, &format!("    {literal},\n")),
                None => self.text.insert_str(bracket, literal),
            };
        };
        let comma = self.comma_after(last.end);
        let end = comma.map_or(last.end, |comma| comma + 1);
        let (Some(start), Some(place)) = (self.line_start(last.start), self.next_line(end)) else {
            return self.text.insert_str(last.end, &format!(", {literal}"));
        };
        let ending = comma.map_or("", |_| ",");
        let line = format!("{}{literal}{ending}\n", &self.text[start..last.start]);
        self.insert_lines(place, &line);
        if comma.is_none() {
            self.text.insert(last.end, ',');
        }
    }

    /// Removes every entry that names a package. `lock` is for explaining why there is none.
    pub fn remove(&mut self, name: &str, lock: &Lock) -> Result<()> {
        let entries = self.list()?.map(|list| list.entries).unwrap_or_default();
        let names = || {
            entries.iter().flat_map(|(span, root)| {
                root.alternatives
                    .iter()
                    .map(move |relation| (span, relation.name.as_str()))
            })
        };
        let matching = |is_same: &dyn Fn(&str) -> bool| -> Vec<Range<usize>> {
            names()
                .filter(|(_, listed)| is_same(listed))
                .map(|(span, _)| span.clone())
                .collect()
        };
        let mut spans = matching(&|listed| listed == name);
        if spans.is_empty() {
            spans =
                matching(&|listed| sdk::stands_for(listed, name) || sdk::stands_for(name, listed));
        }
        spans.dedup();
        if spans.is_empty() {
            let hint = match lock.artifacts.iter().find(|artifact| artifact.name == name) {
                Some(artifact) if artifact.wheel().is_some() => {
                    "it is a wheel; delete its [[wheel]] table".into()
                }
                Some(_) => format!(
                    "`accel-repo why {name}` shows what brings it in; to leave it out, list it in `exclude`"
                ),
                None => text::did_you_mean(name, names().map(|(_, listed)| listed))
                    .unwrap_or_else(|| "give a name that the list has".into()),
            };
            return Err(with_hint(format!("`{name}` is not in `packages`"), hint));
        }
        for span in spans.into_iter().rev() {
            self.delete(span);
        }
        Ok(())
    }

    /// Deletes an entry and its comma. One that is alone on its line takes the line with it.
    fn delete(&mut self, entry: Range<usize>) {
        let comma = self.comma_after(entry.end);
        if let Some(comma) = comma {
            let spaces =
                self.text[comma + 1..].len() - self.text[comma + 1..].trim_start_matches(' ').len();
            self.text.replace_range(comma..comma + 1 + spaces, "");
        }
        let before = self.text[..entry.start].trim_end_matches(' ');
        let gone = match (self.line_start(entry.start), self.next_line(entry.end)) {
            (Some(start), Some(end)) => start..end,
            _ if comma.is_none() && before.ends_with(',') => before.len() - 1..entry.end,
            _ => entry,
        };
        self.text.replace_range(gone, "");
    }
}
