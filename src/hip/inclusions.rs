//! Holds a compile to the headers that its target declares.

use std::collections::BTreeSet;

use super::host::Host;
use crate::path::{below, lineage, simplify};

/// Only `#include` reads these. Any other file may be read in a way that clang does not report.
const HEADER_ENDINGS: [&str; 5] = [".h", ".hh", ".hpp", ".hxx", ".cuh"];

pub struct Inclusions<'a> {
    /// The headers that a source may include, and folders of them.
    declared: BTreeSet<&'a str>,
    host: &'a Host,
    used: BTreeSet<String>,
}

/// Undoes the escapes of a path in clang's list of headers.
fn unescape(line: &str) -> String {
    line.replace("\\\"", "\"").replace("\\\\", "\\")
}

impl<'a> Inclusions<'a> {
    pub fn new(declared: &'a str, host: &'a Host) -> Self {
        Self {
            declared: declared.lines().collect(),
            host,
            used: BTreeSet::new(),
        }
    }

    /// Takes clang's list for `source`, and returns the headers that are neither declared nor the system's.
    pub fn add(&mut self, source: &str, included: &str) -> BTreeSet<String> {
        let system = self.host.system_folders();
        let mut undeclared = BTreeSet::new();
        // Preprocessed text, which `--save-temps` compiles, also names `<built-in>` and `<command line>`.
        let files = included.lines().filter(|line| !line.starts_with('<'));
        for header in files.map(unescape).collect::<BTreeSet<_>>() {
            let path = simplify(&header);
            let is_allowed = if header.starts_with('/') {
                system.iter().any(|folder| below(folder, &path).is_some())
            } else {
                let own = [source, &self.host.resource_headers];
                lineage(&path).any(|start| self.declared.contains(start) || own.contains(&start))
            };
            match is_allowed {
                true => self.used.insert(path),
                false if header.starts_with('/') => undeclared.insert(header),
                false => undeclared.insert(path),
            };
        }
        undeclared
    }

    /// The declared headers that no source included, one a line.
    pub fn unused(&self) -> String {
        let is_header = |path: &str| HEADER_ENDINGS.iter().any(|ending| path.ends_with(ending));
        let holds_used = |path: &str| {
            let folder = format!("{path}/");
            (self.used.range(folder.clone()..).next()).is_some_and(|it| it.starts_with(&folder))
        };
        (self.declared.iter())
            .filter(|path| is_header(path) && !self.used.contains(**path) && !holds_used(path))
            .map(|path| format!("{path}\n"))
            .collect()
    }
}
