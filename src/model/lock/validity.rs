//! Whether a lock is whole and consistent, as a merge or an edit by hand may leave it not to be.
//!
//! All of it works offline. The first release did not write `roots`, `requires` and
//! `odd_file_name`, so in its locks only what is certainly wrong counts.

use std::collections::{BTreeMap, BTreeSet};

use super::Lock;
use crate::apt::relation::parse_list;
use crate::apt::{Dependency, Relation, Version};
use crate::model::manifest::wheels::{WheelTable, specifiers};
use crate::model::{Artifact, Kind, Manifest, WheelFile};
use crate::net::url::file_name;
use crate::path::base_name;
use crate::wheel::name::WheelName;
use crate::wheel::version;

impl Lock {
    /// The first thing that is wrong with a sorted lock, worded to follow "it is stale:".
    /// A rules_distroless lock has no manifest, and is taken as it is.
    pub fn defect(&self) -> Option<String> {
        let manifest = self.manifest.as_ref()?;
        self.contradiction()
            .or_else(|| self.missing_root(manifest))
            .or_else(|| self.unmet_dependency())
            .or_else(|| self.unwanted_entry(manifest))
            .or_else(|| self.wrong_supplier(manifest))
            .or_else(|| {
                (manifest.wheels.iter()).find_map(|table| self.missing_wheel(manifest, table))
            })
    }

    /// Records, in a newly resolved lock, what [`Lock::defect`] could not tell from damage later.
    pub fn record_expectations(&mut self, manifest: &Manifest) {
        for artifact in &mut self.artifacts {
            artifact.odd_file_name = foreign_file(artifact).is_some();
        }
        self.roots = self.flagged_roots();
        let indirect = self.unnamed_roots(manifest).into_iter();
        self.indirect_roots = indirect.map(|(root, ..)| root.clone()).collect();
    }

    /// A defect after which no entry can be believed, since lines of several may have been mixed.
    pub fn contradiction(&self) -> Option<String> {
        contradiction_among(&self.artifacts, !self.roots.is_empty())
    }

    /// Whether the entries of one name agree with themselves and with each other.
    pub fn is_consistent(&self, name: &str) -> bool {
        contradiction_among(self.named(name), true).is_none()
    }

    fn flagged_roots(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut roots: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for root in self
            .debs()
            .filter(|package| package.is_root() || package.compiler)
        {
            roots
                .entry(root.arch.clone())
                .or_default()
                .insert(root.name.clone());
        }
        roots
    }

    /// The locked package that the relation names, if its version is not allowed.
    fn wrong_version(&self, relation: &Relation, arch: &str) -> Option<&Artifact> {
        let is_wrong = |package: &&Artifact| {
            (package.version.parse::<Version>()).is_ok_and(|version| !relation.allows(&version))
        };
        self.package(&relation.name, arch).filter(is_wrong)
    }

    /// Each root of the manifest that no package meets by its own name, with the arch and what is
    /// asked of that arch.
    fn unnamed_roots<'a>(&self, manifest: &'a Manifest) -> Vec<(&'a String, &'a str, Dependency)> {
        let mut unnamed = Vec::new();
        for root in &manifest.packages {
            let parsed = root.parse::<Dependency>().ok();
            for arch in &manifest.arches {
                let is_met = |relation: &Relation| {
                    self.package(&relation.name, arch).is_some()
                        && self.wrong_version(relation, arch).is_none()
                };
                let asked = parsed.as_ref().and_then(|parsed| parsed.for_arch(arch));
                let unmet = asked.filter(|asked| !asked.alternatives.iter().any(is_met));
                unnamed.extend(unmet.map(|asked| (root, arch.as_str(), asked)));
            }
        }
        unnamed
    }

    fn missing_root(&self, manifest: &Manifest) -> Option<String> {
        // An import, which is not scanned, may have fewer roots than its manifest.
        let is_solved = self.is_scanned();
        let arches = manifest.arches.iter().map(String::as_str);
        let emptied_arches: BTreeSet<&str> = arches
            .filter(|arch| {
                self.roots.is_empty() && is_solved && self.has_lost_a_root(manifest, arch)
            })
            .collect();
        for (root, arch, asked) in self.unnamed_roots(manifest) {
            let wrong = match &asked.alternatives[..] {
                [only] => self.wrong_version(only, arch),
                _ => None,
            };
            let is_missing = if !self.roots.is_empty() {
                !self.indirect_roots.contains(root)
            } else {
                emptied_arches.contains(arch) || (is_solved && wrong.is_some())
            };
            if is_missing {
                return Some(match wrong {
                    Some(package) => format!(
                        "it has `{}` {} for {arch}, and the manifest asks for `{root}`",
                        package.name, package.version
                    ),
                    None => format!(
                        "it lacks `{}` for {arch}, which the manifest asks for",
                        asked.alternatives[0].name
                    ),
                });
            }
        }
        let recorded = (self.roots.iter())
            .flat_map(|(arch, names)| names.iter().map(move |name| (arch, name)));
        for (arch, name) in recorded {
            match self.package(name, arch) {
                None => return Some(format!("it lacks `{name}` for {arch}, which is a root")),
                Some(package) if !package.is_root() && !package.compiler => {
                    return Some(format!("it does not mark `{name}` as a root for {arch}"));
                }
                Some(_) => {}
            }
        }
        None
    }

    /// Old locks: whether one with no `roots` shows that a root was deleted. An absent root's name
    /// proves nothing, as any other root may provide it.
    fn has_lost_a_root(&self, manifest: &Manifest, arch: &str) -> bool {
        let packages = || self.debs().filter(|package| package.arch == arch);
        let needed: BTreeSet<&String> = packages().flat_map(|package| &package.depends).collect();
        let is_orphan = |package: &Artifact| !package.is_root() && !needed.contains(&package.name);
        // A release may lock packages that are not roots and that nothing needs.
        !packages().any(|package| package.is_root())
            || (!manifest.has_release() && packages().any(is_orphan))
    }

    fn unmet_dependency(&self) -> Option<String> {
        self.artifacts.iter().find_map(|package| {
            let (name, arch) = (&package.name, &package.arch);
            let is_absent = |needed: &&String| self.package(needed, arch).is_none();
            if let Some(absent) = package.depends.iter().find(is_absent) {
                return Some(format!("it lacks `{absent}`, which `{name}` needs"));
            }
            let Ok(bounds) = parse_list(&package.requires) else {
                return Some(format!(
                    "the `requires` of `{name}` is not a list of relations"
                ));
            };
            let mut bounds = bounds.iter().flat_map(|bound| &bound.alternatives);
            bounds.find_map(|bound| {
                let wrong = self.wrong_version(bound, arch)?;
                Some(format!(
                    "it has `{}` {}, and `{name}` needs `{bound}`",
                    wrong.name, wrong.version
                ))
            })
        })
    }

    fn unwanted_entry(&self, manifest: &Manifest) -> Option<String> {
        let wheels: BTreeSet<&String> = manifest.wheels.iter().map(|table| &table.name).collect();
        let unwanted = self.artifacts.iter().find(|artifact| {
            !manifest.arches.contains(&artifact.arch)
                || (artifact.wheel().is_some() && !wheels.contains(&artifact.name))
        })?;
        Some(format!(
            "it has `{}` for {}, which the manifest does not ask for",
            unwanted.name, unwanted.arch
        ))
    }

    /// The archives must be the manifest's, and so must the wheels that supply the runtime.
    fn wrong_supplier(&self, manifest: &Manifest) -> Option<String> {
        let absent = manifest
            .archives_by_arch()
            .find(|(table, arch)| self.package(&table.name, arch).is_none());
        if let Some((table, arch)) = absent {
            return Some(format!("it lacks the archive `{}` for {arch}", table.name));
        }
        let differs = |artifact: &&Artifact| match artifact.kind {
            Kind::Deb => false,
            Kind::Wheel(_) => artifact.is_root() != manifest.is_supplied_by(&artifact.name),
            Kind::Archive => !manifest
                .archive(&artifact.name, &artifact.arch)
                .is_some_and(|table| {
                    artifact.is_root()
                        && table.urls == artifact.urls
                        && table
                            .sha256
                            .as_ref()
                            .is_none_or(|hash| *hash == artifact.sha256)
                }),
        };
        let wrong = self.artifacts.iter().find(differs)?;
        Some(format!(
            "its entry for `{}` is not what the manifest's table says",
            wrong.name
        ))
    }

    /// The artifacts of one name.
    pub fn named(&self, name: &str) -> &[Artifact] {
        let rest = &self.artifacts[(self.artifacts).partition_point(|other| *other.name < *name)..];
        &rest[..rest.partition_point(|other| other.name == name)]
    }

    /// Each of the table's arches and Pythons needs exactly one file, of a version that it allows.
    fn missing_wheel(&self, manifest: &Manifest, table: &WheelTable) -> Option<String> {
        let (name, locked) = (&table.name, self.named(&table.name));
        let pythons = table.pythons().ok()?;
        let mut pythons: Vec<_> = pythons
            .iter()
            .map(|python| Some(python.to_string()))
            .collect();
        pythons.extend(pythons.is_empty().then_some(None));
        let arches = if table.arches.is_empty() {
            &manifest.arches
        } else {
            &table.arches
        };
        for arch in arches {
            for python in &pythons {
                let files =
                    (locked.iter().filter(|wheel| wheel.arch == *arch)).filter_map(Artifact::wheel);
                let serves = |file: &&WheelFile| match python {
                    Some(python) => file.pythons.contains(python),
                    None => file.pythons.is_empty(),
                };
                let python = python.as_ref().map(|python| format!("Python {python} on "));
                let place = python.unwrap_or_default() + arch;
                match files.filter(serves).count() {
                    0 => return Some(format!("it lacks the wheel `{name}` for {place}")),
                    1 => {}
                    _ => return Some(format!("it has the wheel `{name}` twice for {place}")),
                }
            }
        }
        let (asked, pinned) = (table.version.as_ref()?, &locked.first()?.version);
        (!specifiers(asked).ok()?.contains(&version::parse(pinned)?)).then(|| {
            format!("it has the wheel `{name}` {pinned}, and the manifest asks for `{asked}`")
        })
    }
}

/// `marks_odd_names` says whether the lock is known to set [`Artifact::odd_file_name`].
fn contradiction_among(artifacts: &[Artifact], marks_odd_names: bool) -> Option<String> {
    let misnamed = artifacts.iter().find_map(|artifact| {
        let own = artifact.wheel().map(|file| file.filename.clone());
        let file = own
            .filter(|name| is_another_wheel(artifact, name))
            .or_else(|| {
                (marks_odd_names && !artifact.odd_file_name).then(|| foreign_file(artifact))?
            })?;
        Some(format!(
            "it has `{}` {} as the file {file}",
            artifact.name, artifact.version
        ))
    });
    let two_versions = artifacts.array_windows().find_map(|[a, b]| {
        let are_wheels = a.wheel().is_some() && b.wheel().is_some();
        (are_wheels && a.name == b.name && a.version != b.version).then(|| {
            format!(
                "it has the wheel `{}` at both {} and {}",
                a.name, a.version, b.version
            )
        })
    });
    repeated_entry(artifacts).or(misnamed).or(two_versions)
}

pub(super) fn repeated_entry(artifacts: &[Artifact]) -> Option<String> {
    let [twice, _] = artifacts
        .array_windows()
        .find(|[a, b]| a.key() == b.key())?;
    Some(format!("it has `{}` twice for {}", twice.name, twice.arch))
}

/// The name under which its file is stored, if that is the name of something else.
fn foreign_file(artifact: &Artifact) -> Option<String> {
    let Some(file) = artifact.wheel() else {
        return foreign_deb_file(artifact);
    };
    let member = file
        .member
        .iter()
        .map(|member| base_name(member).to_owned());
    let mut stored = member.chain(artifact.urls.iter().map(|url| file_name(url)));
    stored.find(|name| is_another_wheel(artifact, name))
}

/// A file among its URLs that is named `NAME_VERSION_ARCH.deb` for something else.
fn foreign_deb_file(package: &Artifact) -> Option<String> {
    let without_epoch = |version: &str| {
        version
            .split_once(':')
            .map_or(version, |(_, rest)| rest)
            .to_owned()
    };
    package.urls.iter().map(|url| file_name(url)).find(|file| {
        let parts: Vec<&str> = file.strip_suffix(".deb").unwrap_or("").split('_').collect();
        matches!(parts[..], [name, version, arch] if name != package.name
            || without_epoch(version) != without_epoch(&package.version)
            || !["all", &package.arch].contains(&arch))
    })
}

/// Whether `name` is that of a wheel of another project or version.
fn is_another_wheel(wheel: &Artifact, name: &str) -> bool {
    name.parse::<WheelName>().is_ok_and(|parsed| {
        parsed.project != wheel.name || Some(parsed.version) != version::parse(&wheel.version)
    })
}
