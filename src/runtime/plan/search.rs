//! Puts a folder of the runtime on a search path that a library reads from the environment.

use super::{Part, Plan, in_lib};
use crate::elf::{Redirect, Replaces};
use crate::model::rules::SearchPath;

impl Plan<'_> {
    /// The readers' `getenv` is renamed to that of a stub, so the process's environment stays as it is.
    pub(super) fn add_search_path(&mut self, rule: &SearchPath) {
        let readers = (rule.by.iter()).flat_map(|reader| self.catalog.with_stem(reader));
        let readers: Vec<String> = readers.map(in_lib).collect();
        if readers.is_empty() || !self.nodes.contains_key(&rule.data) {
            return;
        }
        let name = rule.variable.to_lowercase();
        let (soname, symbol) = (
            format!("libaccel_{name}.so"),
            format!("accel_getenv_{name}"),
        );
        for key in readers {
            if let Some(node) = self.nodes.get_mut(&key)
                && let Part::Linked { edits, .. } = &mut node.part
            {
                edits.add_needed.push(soname.clone());
                edits.rename_symbols.insert("getenv".into(), symbol.clone());
                node.needs.extend([in_lib(&soname), rule.data.clone()]);
            }
        }
        let redirect = Redirect {
            symbol,
            replaces: Replaces::Getenv,
            name: rule.variable.clone(),
            target: format!("../{}", rule.folder),
        };
        self.add_stub(soname, Vec::new(), Some(redirect));
    }
}
