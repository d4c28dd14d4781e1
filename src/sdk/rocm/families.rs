//! Turns a manifest's TheRock packages into those of one release and the chosen GPU targets.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::therock::Name;
use crate::apt::{Dependency, Relation, Version};
use crate::dotted::dotted;
use crate::gpu::Gfx;
use crate::report::{self, with_hint};
use crate::sdk::release::{self, Index, Selection};
use crate::text;

/// Replaces each family among the roots by its host package and the chosen device packages, keeps
/// every other device package out, and holds all packages to a patch release if there is one.
pub fn select(
    index: &dyn Index,
    release: &[u32],
    gfx: &[Gfx],
    selection: &mut Selection,
) -> Result<()> {
    let families = Families::new(index, release, gfx)?;
    let (mut roots, mut seen) = (Vec::new(), BTreeSet::new());
    for mut root in std::mem::take(&mut selection.roots) {
        for relation in &mut root.alternatives {
            relation.name = families.qualify(&relation.name)?;
        }
        families.expand(root, &mut seen, &mut roots)?;
    }
    for name in &mut selection.exclude {
        if let Some(parts) = Name::parse(name).filter(|parts| parts.series.is_none()) {
            let qualified = parts.in_series(&families.series);
            if families.has(&qualified) {
                *name = qualified;
            }
        }
    }
    let relations = || roots.iter().flat_map(|root| &root.alternatives);
    let asked: Vec<&str> = relations().map(|root| root.name.as_str()).collect();
    let also = families.unseen_by_solver(&asked, &seen, selection)?;
    selection.also.extend(also);
    let unwanted =
        (families.builds.keys()).filter(|name| !families.wants(name) && !asked.contains(name));
    selection.exclude.extend(unwanted.map(ToString::to_string));

    if release.len() == 3 {
        for (&name, builds) in &families.builds {
            // A version in the manifest overrides the release's.
            let is_overridden =
                relations().any(|root| root.name == name && root.constraint.is_some());
            if is_overridden {
                continue;
            }
            if !builds.is_empty() {
                selection.only_versions.insert(name.into(), builds.clone());
            } else if asked.contains(&name) {
                // Only later releases have it, which the solver then explains.
                let bounds = release::builds_of(&Relation::any(name), &dotted(release))?;
                selection.roots.extend(bounds);
            }
        }
    }
    selection.roots.extend(roots);
    Ok(())
}

struct Families<'a> {
    index: &'a dyn Index,
    series: String,
    /// Each package of the series, with its versions that belong to the release, best first.
    builds: BTreeMap<&'a str, Vec<Version>>,
    gfx: &'a [Gfx],
}

fn target(name: &str) -> Option<&str> {
    Name::parse(name)?.target
}

/// The release that a version is a build of: 7.14.0 for `7.14.0-3` and for `7.14.0~pre1-1`.
fn release_of(version: &Version) -> Vec<u32> {
    let numbers = version.upstream().split(|c: char| !c.is_ascii_digit());
    numbers
        .map_while(|part| part.parse().ok())
        .take(3)
        .collect()
}

impl<'a> Families<'a> {
    fn new(index: &'a dyn Index, release: &[u32], gfx: &'a [Gfx]) -> Result<Self> {
        let series = dotted(&release[..2]);
        let (mut builds, mut other_series, mut patches) =
            (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
        for name in index.names() {
            match Name::parse(name).and_then(|parts| parts.series) {
                Some(own) if own == series => {}
                other => {
                    other_series.extend(other);
                    continue;
                }
            }
            let mut versions = index.versions(name)?;
            if release.len() == 3 {
                let offered = versions.iter().map(release_of);
                patches.extend(offered.clone());
                // A patch release need not rebuild every package.
                let newest = offered.filter(|own| own[..] <= *release).max();
                versions.retain(|version| Some(release_of(version)) == newest);
            }
            builds.insert(name, versions);
        }
        let absent = |what: String, offered: String| {
            let hint = if offered.is_empty() {
                "check `arches`: AMD publishes for amd64".into()
            } else {
                format!("it has {offered}")
            };
            Err(with_hint(
                format!("AMD's repository has no ROCm {what}"),
                hint,
            ))
        };
        if builds.is_empty() {
            return absent(series, text::quoted(other_series));
        }
        if release.len() == 3 && !patches.contains(release) {
            return absent(
                dotted(release),
                text::quoted(patches.iter().map(|patch| dotted(patch))),
            );
        }
        let targets: BTreeSet<&str> = builds.keys().filter_map(|name| target(name)).collect();
        if let Some(absent) = gfx.iter().find(|gfx| !targets.contains(gfx.name())) {
            return Err(with_hint(
                format!("ROCm {series} has no packages for {absent}"),
                format!("it has {}", text::quoted(targets)),
            ));
        }
        Ok(Self {
            index,
            series,
            builds,
            gfx,
        })
    }

    fn has(&self, name: &str) -> bool {
        self.builds.contains_key(name)
    }

    /// What the release's build of a package depends on.
    fn depends(&self, name: &str) -> Result<Vec<Dependency>> {
        let newest = self.index.versions(name)?;
        let own = self.builds.get(name).and_then(|builds| builds.first());
        own.or(newest.first())
            .map_or(Ok(Vec::new()), |version| self.index.depends(name, version))
    }

    /// Adds the series to a name that lacks it.
    fn qualify(&self, name: &str) -> Result<String> {
        let Some(parts) = Name::parse(name) else {
            return Ok(name.into());
        };
        let qualified = parts.in_series(&self.series);
        match parts.series {
            Some(other) if other != self.series => Err(with_hint(
                format!(
                    "`{name}` belongs to ROCm {other}, but the release is {}",
                    self.series
                ),
                format!("write `{}`, which follows the release", parts.in_series("")),
            )),
            _ if self.has(&qualified) => Ok(qualified),
            _ => Ok(name.into()),
        }
    }

    fn wants(&self, name: &str) -> bool {
        self.gfx.is_empty()
            || target(name).is_none_or(|own| self.gfx.iter().any(|gfx| gfx.name() == own))
    }

    /// The device packages that the release has for a family.
    fn devices(&self, family: &str) -> Vec<&'a str> {
        let prefix = format!("{family}-gfx");
        let devices = self
            .builds
            .iter()
            .filter(|(name, builds)| name.starts_with(&prefix) && !builds.is_empty());
        devices.map(|(name, _)| *name).collect()
    }

    /// Puts a root in `out`, or its members if it is a family. `seen` collects those families.
    fn expand(
        &self,
        root: Dependency,
        seen: &mut BTreeSet<String>,
        out: &mut Vec<Dependency>,
    ) -> Result<()> {
        let family = match &root.alternatives[..] {
            [only] if !self.devices(&only.name).is_empty() => only.clone(),
            _ => {
                out.push(root);
                return Ok(());
            }
        };
        if !seen.insert(family.to_string()) {
            return Ok(());
        }
        let member = |name: &str| {
            Dependency::from(Relation {
                name: name.into(),
                ..family.clone()
            })
        };
        let devices = self.devices(&family.name);
        for gfx in self.gfx {
            if !devices.iter().any(|name| target(name) == Some(gfx)) {
                report::warn_once(format!("AMD publishes no `{}` for {gfx}", family.name));
            }
        }
        out.extend(
            devices
                .into_iter()
                .filter(|name| self.wants(name))
                .map(member),
        );
        for mut dependency in self.depends(&family.name)? {
            match &mut dependency.alternatives[..] {
                all if all.iter().any(|relation| target(&relation.name).is_some()) => continue,
                // The manifest's version holds for the whole family, not that of the newest build.
                [only] if self.has(&only.name) => only.constraint = family.constraint.clone(),
                _ => {}
            }
            self.expand(dependency, seen, out)?;
        }
        Ok(())
    }

    /// The packages that the roots need, and that the solver would not take once the other targets'
    /// packages are excluded. There are two kinds:
    ///
    /// - A chosen device package that is one of several alternatives. The solver takes such a
    ///   dependency as met by an excluded target.
    /// - What a family needs where it has no package for a chosen target. Only device packages
    ///   depend on other families, so those of another target are followed in its place.
    fn unseen_by_solver(
        &self,
        roots: &[&str],
        root_families: &BTreeSet<String>,
        selection: &Selection,
    ) -> Result<BTreeSet<String>> {
        let (mut found, mut seen) = (BTreeSet::new(), BTreeSet::new());
        let mut pending: Vec<String> = roots.iter().map(ToString::to_string).collect();
        for family in root_families {
            let family = family.parse::<Dependency>()?.alternatives.remove(0).name;
            pending.extend(self.absent_devices(&family));
        }
        while let Some(name) = pending.pop().filter(|_| !self.gfx.is_empty()) {
            if !self.wants(&name) || selection.excludes(&name) || !seen.insert(name.clone()) {
                continue;
            }
            let mut needed = Vec::new();
            if self.has(&name) {
                pending.extend(self.absent_devices(&name));
                for dependency in self.depends(&name)? {
                    let has_choice = dependency.alternatives.len() > 1;
                    let names = dependency
                        .alternatives
                        .into_iter()
                        .map(|relation| relation.name);
                    if has_choice {
                        needed.extend(names.filter(|name| target(name).is_some()))
                    } else {
                        pending.extend(names.filter(|name| self.has(name)))
                    }
                }
            } else {
                needed = self.would_depend_on(&name)?;
            }
            for name in needed {
                if self.has(&name) && self.wants(&name) && !selection.excludes(&name) {
                    found.insert(name.clone());
                }
                pending.push(name);
            }
        }
        Ok(found)
    }

    /// The names that a family's packages for the chosen targets would have, where it has none.
    fn absent_devices(&self, family: &str) -> Vec<String> {
        let names = self.gfx.iter().map(|gfx| format!("{family}-{gfx}"));
        names
            .filter(|name| !self.has(name) && !self.devices(family).is_empty())
            .collect()
    }

    /// What a device package that does not exist would depend on, going by those of other targets.
    fn would_depend_on(&self, absent: &str) -> Result<Vec<String>> {
        let Some(Name {
            stem,
            series,
            target: Some(gfx),
        }) = Name::parse(absent)
        else {
            return Ok(Vec::new());
        };
        let mut names = Vec::new();
        for device in self.devices(&format!("{stem}{}", series.unwrap_or_default())) {
            for dependency in self.depends(device)? {
                let first = dependency.alternatives.first();
                if let Some(mut parts) = first.and_then(|relation| Name::parse(&relation.name)) {
                    parts.target = parts.target.and(Some(gfx));
                    names.push(parts.in_series(&self.series));
                }
            }
        }
        Ok(names)
    }
}
