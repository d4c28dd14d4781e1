//! Plugins that need a library which only some hosts have, and which the rest do without.

use super::link::Linker;
use super::verdict::{Finding, Kind};
use crate::runtime::loader::process::Resolution;

impl Linker<'_, '_> {
    /// Gives a hint for each library that the file takes from the host only if the host has it.
    pub(super) fn check_optional_host(&mut self) {
        let options = self.setting.options;
        for rule in options.rules.optional_host_of(self.file.stem()) {
            let is_from_host =
                (self.process.needs(self.id)).contains(&(rule.library.as_str(), Resolution::Host));
            if !is_from_host || options.host.supplies(&rule.library) {
                continue;
            }
            let message = format!(
                "loads only if the host has `{}`, in {} or a system folder; only {} needs it",
                rule.library,
                rule.folders.join(", "),
                rule.purpose
            );
            self.link.hints.push(Finding::new(
                Kind::MissingLibrary,
                &self.file.path,
                &rule.library,
                message,
            ));
            // The library is not optional where another file links the plugin.
            self.link.depends_on_process = true;
        }
    }
}
