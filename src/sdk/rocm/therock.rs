//! TheRock's package names. The family `amdrocm-blas` of series 7.14 is published as
//! `amdrocm-blas-host7.14`, one `amdrocm-blas7.14-gfxNNN` for each GPU target, and the empty
//! `amdrocm-blas7.14`, which depends on them all.

use std::collections::BTreeMap;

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

/// The names that hold across releases, each with the locked package that it means. A family's name
/// means its host package.
pub fn short_names<'a>(locked: impl Iterator<Item = &'a str>) -> BTreeMap<String, &'a str> {
    let mut names = BTreeMap::new();
    for package in locked {
        let Some(parts) = Name::parse(package).filter(|parts| parts.series.is_some()) else {
            continue;
        };
        let short = parts.in_series("");
        if let Some(family) = short.strip_suffix("-host") {
            names.insert(family.to_owned(), package);
        }
        names.entry(short).or_insert(package);
    }
    names
}
