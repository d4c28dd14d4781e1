//! What the lock says: which package would meet a need, and which libraries were asked for.

use super::setting::Setting;
use super::verdict::{Finding, Kind};
use crate::gpu::Gfx;
use crate::model::Contents;
use crate::model::contents::Library;
use crate::model::rules::Data;
use crate::path::base_name;
use crate::runtime::layout;

impl<'a> Setting<'a> {
    fn packages(&self) -> impl Iterator<Item = (&'a str, &'a Contents)> {
        let all = self.catalog.iter().flat_map(|catalog| &catalog.packages);
        all.map(|(package, (_, contents))| (*package, *contents))
    }

    /// The package that a runtime would take a library from.
    pub fn supplier(&self, name: &str) -> Option<&'a str> {
        self.catalog.as_ref()?.libraries.package(base_name(name))
    }

    /// The package that has that library as a stub to link against.
    pub fn stub_supplier(&self, name: &str) -> Option<&'a str> {
        let is_stub = |library: &Library| {
            layout::is_link_stub(&library.path)
                && [library.soname.as_str(), base_name(&library.path)].contains(&name)
        };
        let found = (self.packages()).find(|(_, contents)| contents.libraries.iter().any(is_stub));
        found.map(|(package, _)| package)
    }

    /// The package with that kind of kernels for `target`. `present` are those at hand, for other GPUs.
    pub fn kernel_supplier(&self, rule: &Data, target: Gfx, present: &[String]) -> Option<&'a str> {
        let is_of_rule = |root: &&String| {
            layout::data_rule(&self.options.rules, root).is_some_and(|found| found.to == rule.to)
        };
        let supplies = |(name, contents): &(&str, &Contents)| {
            contents.data.iter().filter(is_of_rule).any(|root| {
                match contents.kernels.get(root) {
                    Some(targets) => target.runs_any(targets),
                    // Old locks: the first scan does not say which GPUs a package has, so only its name can.
                    None => {
                        contents.per_gpu
                            && (name.contains(target.name())
                                || (present.is_empty() && !name.contains("gfx")))
                    }
                }
            })
        };
        self.packages()
            .filter(supplies)
            .map(|(name, _)| name)
            .max_by_key(|name| name.contains(target.name()))
    }

    /// A finding for each library of the lock's roots that is not among the files.
    pub fn absent_roots(&self) -> Vec<Finding> {
        let Self { tree, options, .. } = self;
        let Some(catalog) = &self.catalog else {
            return Vec::new();
        };
        let mut absent = Vec::new();
        for &package in &catalog.wanted {
            for soname in catalog.own_libraries(package) {
                if tree.holders(soname).is_empty() && !options.host.supplies(soname) {
                    let message = "is absent, though the manifest asks for its package".to_owned();
                    absent.push(
                        Finding::new(
                            Kind::MissingLibrary,
                            &format!("lib/{soname}"),
                            soname,
                            message,
                        )
                        .supplied_by(Some(package)),
                    );
                }
            }
        }
        absent
    }
}
