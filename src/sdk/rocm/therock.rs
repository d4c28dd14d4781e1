//! TheRock's package names. The family `amdrocm-blas` of series 7.14 is published as
//! `amdrocm-blas-host7.14`, one `amdrocm-blas7.14-gfxNNN` for each GPU target, and the empty
//! `amdrocm-blas7.14`, which depends on them all.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::apt::{Dependency, Relation};
use crate::report::{self, with_hint};
use crate::sdk::release::{self, Index, Selection, dotted};
use crate::text;

const PREFIX: &str = "amdrocm";

/// A package name, taken apart.
#[derive(Debug, PartialEq)]
pub struct Name<'a> {
    pub stem: &'a str,
    pub series: Option<&'a str>,
    pub target: Option<&'a str>,
}

impl<'a> Name<'a> {
    /// `None` for a package that is not TheRock's.
    pub fn parse(name: &'a str) -> Option<Self> {
        if !name.starts_with(PREFIX) {
            return None;
        }
        let (rest, target) = match name.rfind("-gfx") {
            Some(at) => (&name[..at], Some(&name[at + 1..])),
            None => (name, None),
        };
        let stem = rest.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let series = Some(&rest[stem.len()..]).filter(|series| series.contains('.'));
        let stem = if series.is_some() { stem } else { rest };
        Some(Self {
            stem,
            series,
            target,
        })
    }

    /// The name in a series; an empty one gives the name that holds across releases.
    pub fn in_series(&self, series: &str) -> String {
        let target = self.target.map(|target| format!("-{target}"));
        format!("{}{series}{}", self.stem, target.unwrap_or_default())
    }
}

/// Whether `package` is one of those that a manifest's `name` stands for.
pub fn stands_for(name: &str, package: &str) -> bool {
    let (Some(name), Some(package)) = (Name::parse(name), Name::parse(package)) else {
        return false;
    };
    (name.stem == package.stem || package.stem.strip_suffix("-host") == Some(name.stem))
        && (name.series.is_none() || name.series == package.series)
        && (name.target.is_none() || name.target == package.target)
}

/// Replaces each family among the roots by its host package and the chosen device packages, and
/// keeps every other device package out.
pub fn select(
    index: &dyn Index,
    release: &[u32],
    gfx: &[String],
    selection: &mut Selection,
) -> Result<()> {
    let mut families = Families {
        index,
        series: dotted(&release[..2]),
        names: BTreeSet::new(),
        gfx,
    };
    let in_series =
        |name: &&str| Name::parse(name).is_some_and(|parts| parts.series == Some(&families.series));
    families.names = index.names().into_iter().filter(in_series).collect();
    families.check_offer()?;

    let mut roots = Vec::new();
    let mut seen = BTreeSet::new();
    for mut root in std::mem::take(&mut selection.roots) {
        for relation in &mut root.alternatives {
            relation.name = families.qualify(&relation.name)?;
        }
        families.expand(root, &mut seen, &mut roots)?;
    }
    let asked: Vec<&str> = (roots.iter().flat_map(|root| &root.alternatives))
        .map(|relation| relation.name.as_str())
        .collect();
    let unwanted =
        (families.names.iter()).filter(|name| !families.wants(name) && !asked.contains(name));
    let unwanted: Vec<String> = unwanted.map(ToString::to_string).collect();
    selection.also = families.among_alternatives(&asked)?;
    for name in &mut selection.exclude {
        if let Some(parts) = Name::parse(name).filter(|parts| parts.series.is_none()) {
            let qualified = parts.in_series(&families.series);
            if families.names.contains(qualified.as_str()) {
                *name = qualified;
            }
        }
    }
    selection.exclude.extend(unwanted);

    for root in roots {
        match &root.alternatives[..] {
            [only]
                if release.len() == 3
                    && only.constraint.is_none()
                    && families.names.contains(&*only.name) =>
            {
                selection
                    .roots
                    .extend(release::builds_of(only, &dotted(release))?);
            }
            _ => selection.roots.push(root),
        }
    }
    Ok(())
}

struct Families<'a> {
    index: &'a dyn Index,
    series: String,
    /// The packages of the series.
    names: BTreeSet<&'a str>,
    gfx: &'a [String],
}

fn target(name: &str) -> Option<&str> {
    Name::parse(name)?.target
}

impl<'a> Families<'a> {
    fn check_offer(&self) -> Result<()> {
        let series = &self.series;
        if self.names.is_empty() {
            let names = self.index.names();
            let others: BTreeSet<_> = names
                .iter()
                .filter_map(|name| Name::parse(name)?.series)
                .collect();
            let hint = match others.is_empty() {
                true => "check `arches`: AMD publishes for amd64".into(),
                false => format!("it has {}", text::quoted(others)),
            };
            return Err(with_hint(
                format!("AMD's repository has no ROCm {series}"),
                hint,
            ));
        }
        let offered: BTreeSet<&str> = self.names.iter().filter_map(|name| target(name)).collect();
        match self
            .gfx
            .iter()
            .find(|target| !offered.contains(target.as_str()))
        {
            Some(absent) => Err(with_hint(
                format!("ROCm {series} has no packages for {absent}"),
                format!("it has {}", text::quoted(offered)),
            )),
            None => Ok(()),
        }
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
            _ if self.names.contains(qualified.as_str()) => Ok(qualified),
            _ => Ok(name.into()),
        }
    }

    fn wants(&self, name: &str) -> bool {
        self.gfx.is_empty() || target(name).is_none_or(|own| self.gfx.iter().any(|gfx| gfx == own))
    }

    fn devices(&self, family: &str) -> Vec<&'a str> {
        let prefix = format!("{family}-gfx");
        (self.names.iter().copied())
            .filter(|name| name.starts_with(&prefix))
            .collect()
    }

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
                report::warn(format_args!("AMD publishes no `{}` for {gfx}", family.name));
            }
        }
        out.extend(
            devices
                .into_iter()
                .filter(|name| self.wants(name))
                .map(member),
        );
        for mut dependency in self.index.depends(&family.name)? {
            match &mut dependency.alternatives[..] {
                all if all.iter().any(|relation| target(&relation.name).is_some()) => continue,
                // The manifest's version holds for the whole family, not that of the newest build.
                [only] if self.names.contains(&*only.name) => {
                    only.constraint = family.constraint.clone()
                }
                _ => {}
            }
            self.expand(dependency, seen, out)?;
        }
        Ok(())
    }

    /// The chosen device packages that the roots reach only as one of several alternatives. The
    /// solver takes such a dependency as met by an excluded target, so they must be asked for.
    fn among_alternatives(&self, roots: &[&str]) -> Result<Vec<String>> {
        let mut found = BTreeSet::new();
        let mut seen = BTreeSet::new();
        let mut pending: Vec<String> = roots.iter().map(ToString::to_string).collect();
        while let Some(name) = pending.pop().filter(|_| !self.gfx.is_empty()) {
            if !self.names.contains(&*name) || !self.wants(&name) || !seen.insert(name.clone()) {
                continue;
            }
            for dependency in self.index.depends(&name)? {
                let names = dependency
                    .alternatives
                    .iter()
                    .map(|relation| relation.name.clone());
                if dependency.alternatives.len() == 1 {
                    pending.extend(names);
                    continue;
                }
                for name in names.filter(|name| target(name).is_some() && self.wants(name)) {
                    if self.names.contains(&*name) {
                        found.insert(name.clone());
                        pending.push(name);
                    }
                }
            }
        }
        Ok(found.into_iter().collect())
    }
}
