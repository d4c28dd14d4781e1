//! Plugins that need a library which only some hosts have, and which the rest do without.

use super::Checker;
use super::loader::{Process, Target};
use super::tree::Id;
use super::verdict::{Finding, Kind};

impl Checker<'_> {
    /// A hint for each library that the file takes from the host only if the host happens to have it.
    pub(super) fn optional_host_hints(&self, process: &Process, id: Id) -> Vec<Finding> {
        let file = &self.tree[id];
        let rules = self.options.rules.optional_host_of(file.stem());
        let from_host = rules.filter(|rule| {
            let mut needs = process.needs(id).iter();
            !self.options.host.supplies(&rule.library)
                && needs.any(|(name, target)| *name == rule.library && *target == Target::Host)
        });
        let hints = from_host.map(|rule| {
            let message = format!(
                "loads only if the host has `{}`, in {} or a system folder; only {} needs it",
                rule.library,
                rule.folders.join(", "),
                rule.purpose
            );
            Finding::new(Kind::MissingLibrary, &file.path, &rule.library, message)
        });
        hints.collect()
    }
}
