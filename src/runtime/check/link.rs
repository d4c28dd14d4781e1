//! What happens to one file in one process: its libraries, its versions and its symbols.

use std::collections::BTreeSet;

use super::requirements::Requirement;
use super::setting::Setting;
use super::verdict::{Finding, Kind, Need};
use crate::elf::{VersionNeed, VersionOffer};
use crate::runtime::host::{Age, BACKPORTED, LibraryId, Series};
use crate::runtime::loader::file::File;
use crate::runtime::loader::process::{Process, Resolution, Scope, Why};
use crate::runtime::loader::tree::Id;

#[derive(Default)]
pub(super) struct Link {
    pub findings: Vec<Finding>,
    pub hints: Vec<Finding>,
    pub needs: Vec<Need>,
    pub requirements: Vec<Requirement>,
    pub uses_python: bool,
    /// The files whose thread-local variables it reaches at fixed offsets from the thread.
    pub static_tls: BTreeSet<Id>,
    /// More libraries in the process could change the result, though it has no finding.
    pub depends_on_process: bool,
}

/// A needed version, as its library's name and its own.
type VersionKey<'a> = (&'a [u8], &'a [u8]);

pub(super) struct Linker<'p, 'a> {
    pub setting: &'a Setting<'a>,
    pub process: &'p Process<'a>,
    pub scope: &'p Scope<'a>,
    pub id: Id,
    pub file: &'a File,
    pub link: Link,
    /// The versions whose symbols cannot be looked for, or would only repeat a finding.
    pub skipped: Vec<VersionKey<'a>>,
    /// The versions that are needed of a file that has no version table.
    pub needed_of_unversioned: Vec<(VersionKey<'a>, Id)>,
}

/// The kind of finding, and words that follow the library's name.
fn explain(why: &Why) -> (Kind, String) {
    match why {
        Why::Absent => (Kind::MissingLibrary, "which is absent".to_owned()),
        Why::Unreachable(path) => (
            Kind::UnreachableLibrary,
            format!("but no search path leads to {path}"),
        ),
        Why::Misnamed(path) => (
            Kind::MissingLibrary,
            format!("but no file has that name; the nearest is {path}"),
        ),
        Why::Foreign(path, target) => (Kind::WrongCpu, format!("but {path} is built for {target}")),
        Why::Unloadable(path) => (
            Kind::Unreadable,
            format!("but {path} is not a loadable library"),
        ),
        Why::SystemFoldersSkipped => (
            Kind::UnreachableLibrary,
            "but was linked with `-z nodefaultlib`, and so does not search the host's folders"
                .to_owned(),
        ),
    }
}

impl<'a> Setting<'a> {
    pub fn link(&'a self, process: &Process<'a>, scope: &Scope<'a>, id: Id) -> Link {
        let mut linker = Linker {
            setting: self,
            process,
            scope,
            id,
            file: &self.tree[id],
            link: Link::default(),
            skipped: Vec::new(),
            needed_of_unversioned: Vec::new(),
        };
        linker.check_libraries();
        linker.check_optional_host();
        for need in self.tree[id].loadable.tables.version_needs() {
            linker.check_version(need);
        }
        linker.check_symbols();
        linker.link
    }

    pub fn missing(&self, id: Id, verb: &str, name: &str, why: &Why) -> Finding {
        let (kind, mut reason) = explain(why);
        let supplier = self.supplier(name);
        if let (Kind::MissingLibrary, None, Some(package)) =
            (kind, supplier, self.stub_supplier(name))
        {
            reason = format!(
                "of which `{package}` has only a stub to link against; if the host has the real one, name it in `host` under `[runtime]`"
            );
        }
        Finding::new(
            kind,
            &self.tree[id].path,
            name,
            format!("{verb} `{name}`, {reason}"),
        )
        .supplied_by(supplier)
    }

    pub fn need(&self, name: &str, target: &Resolution, dlopen: bool) -> Need {
        Need {
            name: name.to_owned(),
            path: target.file().map(|id| self.tree[id].path.clone()),
            host: matches!(target, Resolution::System(_) | Resolution::Host),
            dlopen,
        }
    }
}

impl<'a> Linker<'_, 'a> {
    fn check_libraries(&mut self) {
        for (name, target) in self.process.needs(self.id) {
            self.link.needs.push(self.setting.need(name, target, false));
            match target {
                Resolution::Missing(why) => self
                    .link
                    .findings
                    .push(self.setting.missing(self.id, "needs", name, why)),
                Resolution::System(library) => self.require_library(*library),
                _ => {}
            }
        }
    }

    /// A library that joined glibc late, such as libmvec, is as old as its first version.
    fn require_library(&mut self, library: LibraryId) {
        let system = &self.setting.system;
        let first = |library: LibraryId| system.libraries[library].versions.first().copied();
        if let Some(version) = first(library)
            && let Some(age) = Age::of(version).filter(|age| age.series == Series::Glibc)
            && system.library("libc.so.6").and_then(first) != Some(version)
        {
            let claim = format!(
                "needs `{}`, which came with `{version}`",
                system.libraries[library].soname
            );
            self.require(version, age, claim);
        }
    }

    pub fn require(&mut self, version: &str, age: Age, claim: String) {
        let finding = Finding::new(Kind::HostTooOld, &self.file.path, version, claim);
        self.link.requirements.push(Requirement { age, finding });
    }

    /// A finding about a needed version; `cause` follows the library's name.
    pub fn version_finding(&self, kind: Kind, need: &VersionNeed, cause: &str) -> Finding {
        let [library, version] = [need.library, need.name].map(String::from_utf8_lossy);
        let message = format!("needs version `{version}` of `{library}`, {cause}");
        Finding::new(kind, &self.file.path, &version, message)
    }

    fn check_version(&mut self, need: VersionNeed<'a>) {
        let library = crate::text::of_name(need.library);
        let is_missing =
            |(name, target): &(&str, Resolution)| *name == library && target.is_missing();
        let key = (need.library, need.name);
        if self.process.needs(self.id).iter().any(is_missing) {
            return self.skipped.push(key);
        }
        let cause = match self.process.requested.get(&*library) {
            Some(Resolution::File(provider)) => {
                match self.setting.tree[*provider].loadable.offer(&need) {
                    VersionOffer::Defined => return,
                    VersionOffer::Undefined if need.is_weak => return,
                    VersionOffer::Undefined => "which does not define it",
                    VersionOffer::Unreadable => "whose list of versions is damaged",
                    offer @ (VersionOffer::NoDefinitions | VersionOffer::NoTable) => {
                        // The loader only warns here. It may abort later, when it binds a symbol.
                        if offer == VersionOffer::NoTable {
                            self.needed_of_unversioned.push((key, *provider));
                        }
                        let hint = self.version_finding(
                            Kind::MissingVersion,
                            &need,
                            "which defines no versions",
                        );
                        return self.link.hints.push(hint);
                    }
                }
            }
            Some(Resolution::System(library)) => {
                if self.check_system_version(*library, need) {
                    return;
                } else {
                    "which no release of that library defines"
                }
            }
            Some(_) => return self.skipped.push(key),
            // The symbol may come from a library that cannot be read.
            None if !self.scope.unknown.is_empty()
                && self.setting.options.host.supplies(&library) =>
            {
                self.link.depends_on_process = true;
                return self.skipped.push(key);
            }
            None => "which no file asks for by that name",
        };
        self.skipped.push(key);
        let finding = self.version_finding(Kind::MissingVersion, &need, cause);
        self.link
            .findings
            .push(finding.supplied_by(self.setting.supplier(&library)));
    }

    /// Whether some host has the version, or the file does without it.
    fn check_system_version(&mut self, library: LibraryId, need: VersionNeed<'a>) -> bool {
        let (system, version) = (&self.setting.system, String::from_utf8_lossy(need.name));
        let is_known = system.libraries[library].versions.contains(&&*version);
        let age = if is_known {
            Age::of(&version)
        } else {
            system.future_age(library, &version)
        };
        if !need.has_right_hash() || (!is_known && age.is_none()) {
            return need.is_weak;
        }
        let why_unsure = match age {
            None => Some("which only one build of the host's library is sure to match"),
            Some(_) if !is_known => {
                Some("which is newer than any that this tool knows, so its symbols are not checked")
            }
            Some(_) if BACKPORTED.contains(&&*version) => {
                Some("which glibc 2.41 and 2.42 have only in their later updates")
            }
            Some(_) => None,
        };
        if let Some(cause) = why_unsure {
            self.skipped.push((need.library, need.name));
            self.link
                .hints
                .push(self.version_finding(Kind::HostTooOld, &need, cause));
        }
        if let (Some(age), false) = (age, need.is_weak) {
            let claim = format!(
                "needs version `{version}` of `{}`",
                system.libraries[library].soname
            );
            self.require(&version, age, claim);
        }
        true
    }
}
