//! How a library came to be in a lock, and what uses it.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::why;
use crate::model::Lock;
use crate::model::contents::Library;
use crate::report::{with_guess, with_hint};
use crate::runtime::Suppliers;
use crate::runtime::layout::is_library_name;
use crate::{sdk, text};

/// Whether `why` should take a name for a library's, not a package's.
pub fn is_library(lock: &Lock, name: &str) -> bool {
    is_library_name(name) && !lock.names().any(|package| package == name)
}

/// For each arch, the packages that have the library and the files that use it, and then why those
/// packages are locked.
pub fn explain(lock: &Lock, name: &str) -> Result<String> {
    let hint = "run `accel-repo lock` without `--no-scan`";
    ensure!(
        lock.is_scanned(),
        with_hint(
            "the lock does not say which libraries its packages have",
            hint
        )
    );
    let rules = sdk::rules_of(lock);
    let (mut out, mut holders) = (String::new(), BTreeSet::new());
    for arch in lock
        .suppliers()
        .map(|package| &package.arch)
        .collect::<BTreeSet<_>>()
    {
        let packages = || {
            let own = lock.suppliers().filter(|package| package.arch == *arch);
            own.filter_map(|package| Some((&package.name, package.contents.as_ref()?)))
        };
        let found: Vec<(&String, &Library)> = packages()
            .filter_map(|(package, contents)| {
                Some((
                    package,
                    Suppliers::in_package(package, contents).library(name)?,
                ))
            })
            .collect();
        let soname = found.first().map_or(name, |(_, library)| &library.soname);
        let is_it = |need: &String| need == soname || need == name;
        let mut users = String::new();
        for (package, contents) in packages() {
            for library in &contents.libraries {
                let mut opens = rules.opened_by(&library.soname);
                if library.needed.iter().any(is_it) {
                    users += &format!("  is needed by {}, of {package}\n", library.soname);
                } else if opens.any(|(pattern, _)| pattern.matches(soname)) {
                    users += &format!("  is opened by {}, of {package}\n", library.soname);
                }
            }
            for program in contents
                .programs
                .iter()
                .filter(|program| program.needed.iter().any(is_it))
            {
                users += &format!("  is needed by {}, of {package}\n", program.path);
            }
        }
        if found.is_empty() && users.is_empty() {
            continue;
        }
        out += &format!("{soname} ({arch})\n");
        for (package, _) in &found {
            out += &format!("  is in {package}\n");
            holders.insert(*package);
        }
        if found.is_empty() {
            out += "  is in no locked package\n";
        }
        out += &users;
    }
    if out.is_empty() {
        let libraries = lock
            .suppliers()
            .flat_map(|package| &package.contents)
            .flat_map(|contents| &contents.libraries);
        return Err(with_guess(
            format!("no locked package has or needs `{name}`"),
            text::did_you_mean(name, libraries.map(|library| library.soname.as_str())),
            "`accel-repo add --for FILE` finds the packages that a file needs",
        ));
    }
    for package in holders {
        out += &why::explain(lock, package)?;
    }
    Ok(out)
}
