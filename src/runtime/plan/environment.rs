//! Leads libraries to folders of the runtime that they find only through a variable.

use super::{GENERATED_PREFIX, Part, PartKey, Plan, in_lib};
use crate::elf::{Redirect, Replaces};
use crate::model::rules::Variable;
use crate::path::below;

impl Plan<'_> {
    /// The readers' `getenv` is renamed to that of a stub, so the process's environment stays as it is.
    pub(super) fn add_variable(&mut self, rule: &Variable) {
        let readers = (rule.by.iter()).flat_map(|reader| self.catalog.libraries.with_stem(reader));
        let readers: Vec<PartKey> = readers.map(in_lib).collect();
        let overlaps = |key: &PartKey| {
            (rule.folders.iter()).any(|folder| below(folder, key).or(below(key, folder)).is_some())
        };
        if readers.is_empty() || !self.nodes.keys().any(overlaps) {
            return;
        }
        let name = rule.name.to_lowercase();
        let (soname, symbol) = (
            format!("{GENERATED_PREFIX}{name}.so"),
            format!("accel_getenv_{name}"),
        );
        for key in readers {
            if let Some(node) = self.nodes.get_mut(&key)
                && let Part::Linked { edits, .. } = &mut node.part
            {
                edits.add_needed.push(soname.clone());
                edits
                    .rename_dynamic_symbols
                    .insert("getenv".into(), symbol.clone());
                node.needs.push(in_lib(&soname));
            }
        }
        let redirect = Redirect {
            symbol,
            replaces: Replaces::Getenv {
                is_search_path: rule.is_search_path,
            },
            name: rule.name.clone(),
            targets: (rule.folders.iter().map(|folder| format!("../{folder}"))).collect(),
        };
        self.add_stub(soname, Vec::new(), Some(redirect));
    }
}
