//! A verdict as a picture of what needs what.

use std::collections::BTreeMap;

use super::verdict::Verdict;
use crate::report::size;
use crate::runtime::host::is_system_library;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum GraphFormat {
    Mermaid,
    Dot,
}

impl GraphFormat {
    fn node(self, number: usize, name: &str, note: &str) -> String {
        let escape = |c: char| match self {
            _ if c.is_alphanumeric() || "/._+- ".contains(c) => c.to_string(),
            Self::Mermaid => format!("#{};", u32::from(c)),
            Self::Dot => format!("&#{};", u32::from(c)),
        };
        let name: String = name.chars().map(escape).collect();
        let style = match self {
            _ if note != MISSING => String::new(),
            Self::Mermaid => format!("\n  style n{number} stroke:red"),
            Self::Dot => ", color=red".to_owned(),
        };
        match self {
            Self::Mermaid => format!("  n{number}[\"{name}<br>{note}\"]{style}\n"),
            Self::Dot => format!("  n{number} [label=\"{name}\\n{note}\"{style}];\n"),
        }
    }

    fn edge(self, from: usize, to: usize, dlopen: bool) -> String {
        match (self, dlopen) {
            (Self::Mermaid, false) => format!("  n{from} --> n{to}\n"),
            (Self::Mermaid, true) => format!("  n{from} -. dlopen .-> n{to}\n"),
            (Self::Dot, false) => format!("  n{from} -> n{to};\n"),
            (Self::Dot, true) => format!("  n{from} -> n{to} [style=dashed, label=dlopen];\n"),
        }
    }
}

const MISSING: &str = "missing";

impl Verdict {
    /// Leaves out the host's glibc, libstdc++ and libgcc, which nearly every file needs.
    pub fn graph(&self, format: GraphFormat) -> String {
        let mut numbers = BTreeMap::new();
        let (mut nodes, mut edges) = (String::new(), String::new());
        let mut number = |is_file: bool, name: &str, note: &str| {
            let next = numbers.len();
            *numbers
                .entry((is_file, name.to_owned()))
                .or_insert_with(|| {
                    nodes += &format.node(next, name, note);
                    next
                })
        };
        for file in &self.files {
            number(true, &file.path, &size(file.size));
        }
        for file in &self.files {
            let from = number(true, &file.path, "");
            for need in &file.needs {
                let to = match &need.path {
                    Some(path) => number(true, path, ""),
                    None if need.host && is_system_library(&need.name) => continue,
                    None => number(false, &need.name, if need.host { "host" } else { MISSING }),
                };
                edges += &format.edge(from, to, need.dlopen);
            }
        }
        match format {
            GraphFormat::Mermaid => format!("flowchart LR\n{nodes}{edges}"),
            GraphFormat::Dot => {
                format!("digraph bundle {{\n  rankdir=LR;\n  node [shape=box];\n{nodes}{edges}}}\n")
            }
        }
    }
}
