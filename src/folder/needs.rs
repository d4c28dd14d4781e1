//! What another build system needs of a folder and does not find there.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use glob::Pattern;

use super::Recipe;
use crate::sdk::folder::{Need, Publisher};

/// How to get some files.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    Setting(&'static str),
    Package(&'static str),
    /// The lock's publisher has no package with them that we know of.
    None,
}

fn remedy(need: &'static Need, publisher: Option<&'static Publisher>) -> Remedy {
    let package = publisher.and_then(|it| it.package.as_ref().or(need.packages.get(&it.name)));
    match (&need.setting, package) {
        (Some(setting), _) => Remedy::Setting(setting),
        (None, Some(package)) => Remedy::Package(package),
        (None, None) => Remedy::None,
    }
}

impl Recipe<'_> {
    /// The build systems whose needs are known for this SDK.
    pub fn build_systems(&self) -> impl Iterator<Item = &'static str> {
        self.layout.needs.keys().map(String::as_str)
    }

    /// The files that the folder at `root` lacks for one of [`Self::build_systems`], by their remedies.
    pub fn lacking(
        &self,
        system: &str,
        root: &Path,
    ) -> Result<BTreeMap<Remedy, Vec<&'static str>>> {
        let mut publisher = None;
        for candidate in self.layout.publishers.iter().rev() {
            let known_by = Pattern::new(&candidate.known_by)?;
            if self.lock.names().any(|name| known_by.matches(name)) {
                publisher = Some(candidate);
            }
        }
        let mut lacking: BTreeMap<Remedy, Vec<&str>> = BTreeMap::new();
        for need in self.layout.needs.get(system).into_iter().flatten() {
            for file in need.files.iter().filter(|file| !root.join(file).exists()) {
                lacking
                    .entry(remedy(need, publisher))
                    .or_default()
                    .push(file);
            }
        }
        Ok(lacking)
    }
}
