//! Versions as they are written in wheel names and release tags, Python's and ROCm's.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use anyhow::Result;
use pep440_rs::{Version, VersionSpecifiers};

use super::name::WheelName;
use crate::report::with_hint;

/// A PEP 440 version. Numbers too long to be meant are refused: `pep440_rs` overflows on them.
pub fn parse(text: &str) -> Option<Version> {
    is_modest(text.split('+').next()?).then(|| text.parse().ok())?
}

/// Like [`parse`], for a range such as `>=3.9,<4`.
pub fn specifiers(text: &str) -> Option<VersionSpecifiers> {
    is_modest(text).then(|| text.parse().ok())?
}

fn is_modest(text: &str) -> bool {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit());
    numbers.all(|number| number.len() < 19)
}

/// The version that ends a release tag, and what precedes it.
///
/// Words that PEP 440 lacks are dropped, but never make a tag final: `0.8.2-alpha-sdk` is
/// `0.8.2a0`, and `0.8.2-test` is `0.8.2.dev0`.
pub fn of_tag(tag: &str) -> Option<(&str, Version)> {
    tag.match_indices(|c: char| c.is_ascii_digit())
        .map(|(start, _)| tag.split_at(start))
        .filter(|(prefix, _)| prefix.is_empty() || prefix.ends_with(['v', '-', '_', '/']))
        .find_map(|(prefix, text)| {
            let shorter = text.rmatch_indices(['-', '_']).map(|(end, _)| &text[..end]);
            let version = parse(text).or_else(|| {
                let version = shorter.into_iter().find_map(parse)?;
                Some(match version.any_prerelease() {
                    true => version,
                    false => version.with_dev(Some(0)),
                })
            })?;
            (version.release().len() > 1).then_some((prefix, version))
        })
}

/// How far two versions agree, whatever follows their numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Other,
    SameMinor,
    SameNumbers,
}

pub fn likeness(a: &Version, b: &Version) -> Likeness {
    let minor = |v: &Version| [0, 1].map(|i| v.release().get(i).copied().unwrap_or(0));
    if a.only_release() == b.only_release() {
        Likeness::SameNumbers
    } else if minor(a) == minor(b) {
        Likeness::SameMinor
    } else {
        Likeness::Other
    }
}

/// As much of a ROCm version as is known: `7`, `7.2` or `7.2.0`. Empty when nothing is.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rocm(Vec<u32>);

impl Rocm {
    /// The version after `rocm` or `theRock` in a name. `rocm60` is 6.0, but `rocm10` is 10.
    pub fn named_in(text: &str) -> Self {
        let text = text.to_ascii_lowercase();
        let found = text
            .match_indices("rocm")
            .chain(text.match_indices("therock"));
        let versions = found.map(|(start, word)| {
            let rest = text[start + word.len()..].trim_start_matches(['-', '_']);
            let end = rest.find(|c: char| !c.is_ascii_digit() && c != '.');
            let parts = rest[..end.unwrap_or(rest.len())].split('.');
            let numbers: Vec<u32> = parts.map_while(|n| n.parse().ok()).take(3).collect();
            Self(match numbers[..] {
                [n @ 40..100] => vec![n / 10, n % 10],
                [n @ 400..1000] => vec![n / 100, n / 10 % 10, n % 10],
                _ => numbers,
            })
        });
        versions.max_by_key(|v| v.0.len()).unwrap_or_default()
    }

    /// What a wheel was built for, by its own name and then by those of the folder and zip it is in.
    pub fn of_wheel(wheel: &WheelName, places: &[&str]) -> Self {
        let version = wheel.version.to_string();
        let local = Self::named_in(version.split_once('+').map_or("", |(_, local)| local));
        let project = Self::named_in(&wheel.project);
        let hints = places.iter().map(|place| Self::named_in(place));
        [project]
            .into_iter()
            .chain(hints)
            .fold(local, |known, hint| match hint.0.starts_with(&known.0) {
                true => hint,
                false => known,
            })
    }

    /// Compares the parts that both have, so `7` is neither above nor below `7.2`.
    pub fn compare_known(&self, other: &Self) -> Ordering {
        let shared = self.0.len().min(other.0.len());
        self.0[..shared].cmp(&other.0[..shared])
    }

    /// Why this cannot be the `wanted` version, if it cannot.
    pub fn conflict(&self, wanted: &Self) -> Option<String> {
        let differs = self.compare_known(wanted).is_ne();
        differs.then(|| format!("for ROCm {self}, not {wanted}"))
    }

    /// Whether this is known to be the `wanted` version, as `7.2` is `7.2.0` but `7` is not.
    pub fn confirms(&self, wanted: &Self) -> bool {
        let patch_zero = self.0.len() == 2 && wanted.0 == [&self.0[..], &[0]].concat();
        self.0.starts_with(&wanted.0) || patch_zero
    }
}

impl FromStr for Rocm {
    type Err = anyhow::Error;

    /// The empty string stands for any version.
    fn from_str(text: &str) -> Result<Self> {
        let parts = text.trim().split_terminator('.').map(str::parse);
        match parts.collect::<Result<Vec<u32>, _>>() {
            // `60` is how JAX's rule is asked for `jax_rocm60_plugin`.
            Ok(parts) if parts.len() == 1 => Ok(Self::named_in(&format!("rocm{}", parts[0]))),
            Ok(parts) if parts.len() <= 3 => Ok(Self(parts)),
            _ => Err(with_hint(
                format!("`{text}` is not a ROCm version"),
                "write it as `7`, `7.2` or `7.2.0`",
            )),
        }
    }
}

impl fmt::Display for Rocm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts: Vec<String> = self.0.iter().map(u32::to_string).collect();
        f.write_str(&parts.join("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_sort_as_versions() {
        let ascending = "0.8.2-test 0.8.2-alpha-sdk 0.8.2-rc 0.8.2-rc2 0.8.2-rc10 0.8.2 0.8.2.post1 0.9.1 0.10.0";
        let versions: Vec<Version> = ascending
            .split(' ')
            .map(|version| of_tag(&format!("rocm-jax-v{version}")).unwrap().1)
            .collect();
        assert!(versions.is_sorted_by(|a, b| a < b), "{versions:?}");
    }

    #[test]
    fn finds_where_the_version_of_a_tag_starts() {
        assert_eq!(of_tag("rocm7-jax-v0.9.1").unwrap().0, "rocm7-jax-v");
        assert_eq!(of_tag("0.9.1").unwrap().0, "");
        assert_eq!(of_tag("nightly-20260101"), None);
    }

    #[test]
    fn reads_rocm_wherever_it_is_written() {
        for (stem, zip, expected) in [
            ("jax_rocm60_plugin-0.4.34", "", "6.0"),
            ("jax_rocm7_plugin-0.6.0", "", "7"),
            ("jax_rocm10_plugin-0.11.2", "", "10"),
            ("jax_rocm7_plugin-0.8.2+rocm7.1.10", "", "7.1.10"),
            ("jax_rocm7_plugin-0.8.2+rocm7.12.0a20260101", "", "7.12.0"),
            ("jax_rocm60_plugin-0.5.0+rocm641", "", "6.4.1"),
            ("jax_rocm7_plugin-0.9.1", "w_post5_theRock7.12.zip", "7.12"),
            ("jax_rocm7_plugin-0.9.1+rocm7.2", "w_theRock7.12.zip", "7.2"),
            ("jax_rocm7_plugin-0.9.1", "w_theRock10.0.0.zip", "7"),
            ("numpy-2.0", "", ""),
        ] {
            let wheel = format!("{stem}-py3-none-any.whl").parse().unwrap();
            assert_eq!(Rocm::of_wheel(&wheel, &[zip]).to_string(), expected);
        }
    }

    #[test]
    fn rocm_matches_by_whole_numbers() {
        for (offered, wanted, possible, certain) in [
            ("7.1.10", "7.1.1", false, false),
            ("7.14", "7.1", false, false),
            ("7.1.1", "7.1", true, true),
            ("7.14", "7.14.0", true, true),
            ("7", "7.0", true, false),
            ("6.0", "60", true, true),
            ("7", "", true, true),
        ] {
            let [a, b] = [offered, wanted].map(|text| text.parse::<Rocm>().unwrap());
            let found = (a.conflict(&b).is_none(), a.confirms(&b));
            assert_eq!(found, (possible, certain), "{offered} for {wanted}");
        }
    }
}
