//! Which packages' headers go with which libraries.

use std::collections::{BTreeMap, BTreeSet};

use super::host::is_toolchain_package;
use super::{Catalog, layout};
use crate::model::{Artifact, Contents};
use crate::path::below;

fn has_headers(package: &Artifact, contents: &Contents) -> bool {
    let mut folders =
        (contents.headers.iter()).filter_map(|folder| below(&package.strip_prefix, folder));
    !is_toolchain_package(&package.name) && folders.any(layout::is_public_include)
}

impl<'a> Catalog<'a> {
    /// The roots that have headers, and the header packages that those depend on.
    pub fn header_packages(&self) -> BTreeSet<&'a str> {
        let mut reached = self.follow_depends(self.wanted.clone(), has_headers);
        reached.retain(|name| has_headers(self.packages[name].0, self.packages[name].1));
        reached
    }

    /// The header packages by the soname that they describe: one that they hold or link to.
    /// Those that describe none are under `None`, and may serve any library.
    pub fn header_packages_by_library(&self) -> BTreeMap<Option<&'a str>, BTreeSet<&'a str>> {
        let mut by_library: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for package in self.header_packages() {
            let linked = self.packages[package]
                .1
                .links
                .values()
                .filter_map(|name| self.libraries.resolve(name));
            let mut sonames: Vec<_> = linked
                .chain(self.own_libraries(package))
                .map(Some)
                .collect();
            if sonames.is_empty() {
                sonames.push(None);
            }
            for soname in sonames {
                by_library.entry(soname).or_default().insert(package);
            }
        }
        by_library
    }
}
