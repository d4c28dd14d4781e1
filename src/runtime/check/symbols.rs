//! Binds each file's imports, as the loader does under `LD_BIND_NOW`.

use std::collections::BTreeSet;

use super::loader::{Process, Target};
use super::tree::Id;
use super::verdict::{Finding, Kind};
use super::{Checker, host};
use crate::elf::Import;
use crate::runtime::host::is_system_library;
use crate::text::quoted;

type Outcome = (Vec<Finding>, Vec<Finding>);

/// What an earlier process learned of a file's imports. A library is loaded in many processes,
/// and nearly always binds to the same files.
pub(super) struct Bindings<'a> {
    /// The libraries whose symbols were not looked for.
    skipped: BTreeSet<&'a [u8]>,
    providers: BTreeSet<Id>,
    unbound: Vec<Import<'a>>,
}

impl<'a> Checker<'a> {
    pub(super) fn check_symbols(
        &mut self,
        process: &Process,
        scope: &[Id],
        id: Id,
        outcome: &mut Outcome,
    ) {
        let skipped = self.check_versions(process, id, outcome);
        let unbound = self.bind(scope, id, skipped);
        let needs = || scope.iter().flat_map(|it| process.needs(*it));
        let hosts = needs().filter(|(_, target)| *target == Target::Host);
        let hosts: BTreeSet<&str> = hosts.map(|(name, _)| &**name).collect();
        // Any unversioned name may be in a library that cannot be read.
        let missing = needs().filter(|(_, target)| matches!(target, Target::Missing(_)));
        let unread: BTreeSet<&str> = (hosts.iter().copied().filter(|it| !is_system_library(it)))
            .chain(missing.map(|(name, _)| &**name))
            .collect();
        let path = &self.tree[id].path;
        let mut maybe_in_host = Vec::new();
        for import in unbound {
            let name = String::from_utf8_lossy(import.name);
            let (need, library) = match (import.version, host::definer(&name)) {
                (Some(version), _) => {
                    let library = String::from_utf8_lossy(version.library);
                    (
                        format!("{name}@{}", String::from_utf8_lossy(version.name)),
                        Some(library),
                    )
                }
                (None, Some(library)) if host::is_loaded(library, &hosts) => continue,
                (None, _) if host::is_python(&name) => {
                    self.host.python = true;
                    continue;
                }
                (None, _) if !unread.is_empty() => {
                    maybe_in_host.push(name);
                    continue;
                }
                (None, _) => (name.to_string(), None),
            };
            let cause = match (&library, host::definer(&name)) {
                (Some(library), _) => format!("`{library}` does not define"),
                (None, Some(library)) => {
                    format!("is in {library}, a library that it does not need")
                }
                (None, None) => "no loaded library defines".to_owned(),
            };
            let message = format!("needs the symbol `{need}`, which {cause}");
            let finding = Finding::new(Kind::MissingSymbol, path, &need, message);
            outcome
                .0
                .push(finding.supplied_by(library.and_then(|it| self.supplier(&it))));
        }
        // A missing library is a finding already, and explains them.
        if let (Some(first), true) = (maybe_in_host.iter().min(), unread.is_subset(&hosts)) {
            let (count, unread) = (maybe_in_host.len(), quoted(&unread));
            let message =
                format!("leaves {count} of its symbols, such as `{first}`, to the host's {unread}");
            outcome
                .1
                .push(Finding::new(Kind::MissingSymbol, path, first, message));
        }
    }

    /// Returns the libraries whose symbols cannot be looked for, or would only repeat a finding.
    fn check_versions(
        &mut self,
        process: &Process,
        id: Id,
        outcome: &mut Outcome,
    ) -> BTreeSet<&'a [u8]> {
        let file = &self.tree.files[id];
        let mut skipped = BTreeSet::new();
        for need in file.tables.version_needs() {
            let [library, version] = [need.library, need.name].map(String::from_utf8_lossy);
            let own = process.needs(id).iter().find(|(name, _)| *name == library);
            let target = own.map(|(_, target)| target).or(process.named(&library));
            let finding = |kind, cause: &str| {
                let message = format!("needs version `{version}` of `{library}`, {cause}");
                Finding::new(kind, &file.path, &version, message)
            };
            let cause = match target {
                Some(Target::File(provider)) => {
                    let tables = &self.tree[*provider].tables;
                    match tables.defines_version(need.name) {
                        Some(true) => continue,
                        _ if need.is_weak => continue,
                        Some(false) => "which does not define it",
                        // The loader warns of this one, and aborts on the next.
                        None if tables.has_versions() => {
                            outcome
                                .1
                                .push(finding(Kind::MissingVersion, "which defines no versions"));
                            continue;
                        }
                        None => "which has no versions",
                    }
                }
                None if !self.options.host.supplies(&library) => "which nothing loads",
                Some(Target::Missing(_)) => {
                    skipped.insert(need.library);
                    continue;
                }
                Some(Target::Host) | None => {
                    skipped.insert(need.library);
                    if !need.is_weak
                        && let Some(ceiling) = self.host.add_version(&version, self.options)
                    {
                        let cause = format!("above the ceiling of {ceiling}");
                        outcome.0.push(finding(Kind::HostTooOld, &cause));
                    }
                    continue;
                }
            };
            skipped.insert(need.library);
            outcome
                .0
                .push(finding(Kind::MissingVersion, cause).supplied_by(self.supplier(&library)));
        }
        skipped
    }

    /// The strong imports that no file in `scope` satisfies.
    fn bind(&mut self, scope: &[Id], id: Id, skipped: BTreeSet<&'a [u8]>) -> Vec<Import<'a>> {
        let tree = self.tree;
        let provider = |import: &Import| {
            let mut others = scope.iter().filter(|it| **it != id || !import.is_copied);
            others
                .find(|it| tree[**it].tables.satisfies(import))
                .copied()
        };
        let still_holds = |it: &&Bindings| {
            it.skipped == skipped && it.providers.iter().all(|it| scope.contains(it))
        };
        if let Some(known) = self.bindings.get(&id).filter(still_holds) {
            let unbound = known.unbound.iter().filter(|it| provider(it).is_none());
            return unbound.copied().collect();
        }
        let is_skipped = |it: &Import| it.version.is_some_and(|it| skipped.contains(it.library));
        let (mut providers, mut unbound) = (BTreeSet::new(), Vec::new());
        for import in (tree[id].tables.imports()).filter(|it| !it.is_weak && !is_skipped(it)) {
            match provider(&import) {
                Some(provider) => drop(providers.insert(provider)),
                None => unbound.push(import),
            }
        }
        let bindings = Bindings {
            skipped,
            providers,
            unbound: unbound.clone(),
        };
        self.bindings.insert(id, bindings);
        unbound
    }
}
