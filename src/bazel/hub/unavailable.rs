//! The targets of a hub whose lock cannot give the real ones. Each fails with the reason.

use std::collections::BTreeSet;

use super::{Folders, Request, launchers, packages, runtime, sdk_folder};
use crate::bazel::build_file::Target;
use crate::bazel::wheels;
use crate::model::contents::stem;
use crate::model::{Lock, Manifest};
use crate::sdk;

impl Request {
    /// Every name that users may be depending on, failing with `message`.
    pub(super) fn unavailable_folders(
        &self,
        manifest: &Manifest,
        lock: &Lock,
        message: &str,
    ) -> Folders {
        let locked = lock.manifest.clone().unwrap_or_default();
        let roots = manifest
            .packages
            .iter()
            .filter_map(|root| root.split([' ', '(', '[', ':', '|']).next());
        let names = lock.suppliers().map(|package| package.name.as_str());
        let names = names.chain(manifest.archives.iter().map(|table| table.name.as_str()));
        let names = names.chain(
            manifest
                .package
                .keys()
                .chain(&self.expose)
                .map(String::as_str),
        );
        let short_names = sdk::short_names(lock);
        let names = names.chain(short_names.keys().map(String::as_str));
        let mut folders = Folders::new();
        for package in names.chain(roots).collect::<BTreeSet<_>>() {
            let targets = &packages::names(manifest, package) | &packages::names(&locked, package);
            folders.insert(package.to_owned(), self.all_unavailable(targets, message));
        }
        let top = self.unavailable_runtime(
            lock,
            folders.keys().chain(&manifest.runtime.programs),
            message,
        );
        for (wheel, targets) in wheels::hub_names([manifest, &locked]) {
            folders.insert(wheel.to_owned(), self.all_unavailable(targets, message));
        }
        folders.insert(String::new(), top);
        folders
    }

    pub(super) fn all_unavailable<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        message: &str,
    ) -> Vec<Target> {
        names
            .into_iter()
            .map(|name| self.labels.unavailable(name, message))
            .collect()
    }

    /// Where the libraries are unknown, it guesses their names from the SDKs' and the packages'.
    pub(super) fn unavailable_runtime<'a>(
        &self,
        lock: &Lock,
        packages: impl Iterator<Item = &'a String>,
        message: &str,
    ) -> Vec<Target> {
        let rules = sdk::rules(&Default::default());
        let scanned = lock.suppliers().flat_map(|package| &package.contents);
        let sonames = scanned
            .flat_map(|contents| &contents.libraries)
            .map(|lib| lib.soname.as_str());
        let mut names: BTreeSet<&str> = runtime::library_names(&sonames.collect())
            .into_values()
            .collect();

        let known = rules.dlopen.iter().map(|rule| &rule.by);
        let known = known
            .chain(rules.data.iter().flat_map(|rule| &rule.by))
            .map(|name| stem(name));
        let guesses = known.chain(packages.map(|name| name.as_str()));
        names.extend(guesses.map(|name| name.strip_prefix("lib").unwrap_or(name)));
        names.extend(runtime::FIXED_NAMES.into_iter().chain(launchers::NAMES));
        names.insert(sdk_folder::NAME);
        names.retain(|name| !["", "lock"].contains(name));
        self.all_unavailable(names, message)
    }
}
