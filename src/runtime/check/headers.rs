//! Headers that a library's kernels include when it compiles them at run time.

use super::checker::Checker;
use super::data::{is_real, way_to};
use super::verdict::{Finding, Kind};

impl Checker<'_> {
    /// Gives hints, since the machine may have the headers, and the program may never need those kernels.
    pub(super) fn check_headers(&mut self) {
        let (tree, rules) = (self.setting.tree, &self.setting.options.rules);
        for library in tree.subjects().map(|id| &tree[id]) {
            for rule in
                (rules.includes.iter()).filter(|rule| rule.by == library.stem() && is_real(library))
            {
                let header = tree
                    .folders
                    .on_disk(library.folder)
                    .join(way_to(&rule.header));
                if !header.exists() {
                    let message = format!(
                        "compiles {} with {}, which the runtime lacks; {}",
                        rule.purpose, rule.header, rule.remedy
                    );
                    (self.hints).insert(Finding::new(
                        Kind::MissingHeader,
                        &library.path,
                        &rule.header,
                        message,
                    ));
                }
            }
        }
    }
}
