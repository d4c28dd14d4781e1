//! Versions as they are written in wheel names and release tags.

use pep440_rs::{Version, VersionSpecifiers};

/// A PEP 440 version. Numbers too long to be meant are refused: `pep440_rs` overflows on them.
pub fn parse(text: &str) -> Option<Version> {
    has_only_short_numbers(text.split('+').next()?).then(|| text.parse().ok())?
}

/// Like [`parse`], for a range such as `>=3.9,<4`.
pub fn specifiers(text: &str) -> Option<VersionSpecifiers> {
    has_only_short_numbers(text).then(|| text.parse().ok())?
}

fn has_only_short_numbers(text: &str) -> bool {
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
                Some(if version.any_prerelease() {
                    version
                } else {
                    version.with_dev(Some(0))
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
}
