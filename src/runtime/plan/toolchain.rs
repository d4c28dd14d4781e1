//! The compiler's and the C and C++ libraries' own headers, for kernels that are compiled at run time.

use std::collections::BTreeSet;

use super::{Node, Part, Plan};
use crate::model::rules::ToolchainHeaders;
use crate::path::below;

impl<'a> Plan<'a> {
    /// The packages that a rule may take: those that the manifest or a reader asks for, and the header
    /// packages that those need. One that is locked for another reason may be of another compiler.
    fn header_candidates(&self, rule: &ToolchainHeaders) -> (BTreeSet<&'a str>, BTreeSet<&'a str>) {
        let catalog = &self.catalog;
        let readers = rule
            .by
            .iter()
            .flat_map(|stem| catalog.libraries.with_stem(stem));
        let packages = readers.map(|soname| catalog.libraries[soname].sources[0].package);
        let of_readers: BTreeSet<&str> = packages
            .flat_map(|package| &catalog.packages[package].0.depends)
            .map(String::as_str)
            .collect();
        let all = catalog.follow_depends(&of_readers | &catalog.wanted, |package, _| {
            (catalog.rules.toolchain_headers.iter())
                .any(|rule| rule.version_in(&package.name).is_some())
        });
        (all, of_readers)
    }

    pub(super) fn add_toolchain_headers(&mut self, rule: &'a ToolchainHeaders) {
        let (all, of_readers) = self.header_candidates(rule);
        let matching =
            (all.into_iter()).filter_map(|package| Some((package, rule.version_in(package)?)));
        let best = matching.max_by_key(|(package, version)| {
            (of_readers.contains(package), version.len(), *version)
        });
        let Some((package, version)) = best else {
            return;
        };
        let prefix = &self.catalog.packages[package].0.strip_prefix;
        let folders = rule.from.iter().map(|folder| folder.replace('*', version));
        let part = Part::Headers {
            path: &rule.to,
            package,
            folders: (folders.filter_map(|folder| below(prefix, &folder).map(str::to_owned)))
                .collect(),
        };
        let needs = Vec::new();
        self.nodes
            .insert(rule.to.as_str().into(), Node { part, needs });
    }
}
