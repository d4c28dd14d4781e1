//! The age of the oldest host that a runtime must load on: `max_glibc` and `max_glibcxx`.

use std::fmt;

use anyhow::Result;
use serde::{Serialize, Serializer};

use crate::dotted::{Dotted, dotted};
use crate::report::with_hint;

/// A dotted number, such as glibc's `2.35`. It has at least two parts, and no further final zero.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(Vec<u32>);

/// A release of GCC, and the last numbers of the newest `GLIBCXX_3.4.N` and `CXXABI_1.3.N` that it
/// had at first.
pub struct GccRelease {
    pub gcc: [u32; 2],
    pub glibcxx: u32,
    pub cxxabi: u32,
}

/// Oldest first.
pub fn gcc_releases() -> impl Iterator<Item = GccRelease> {
    #[rustfmt::skip]
    let releases = [
        ([3, 4], 0, 0), ([4, 0], 4, 1), ([4, 1], 8, 1), ([4, 2], 9, 1), ([4, 3], 10, 2),
        ([4, 4], 11, 3), ([4, 5], 14, 4), ([4, 6], 15, 5), ([4, 7], 17, 6), ([4, 8], 18, 7),
        ([4, 9], 20, 8), ([5, 0], 21, 9), ([6, 0], 22, 10), ([7, 0], 23, 11), ([8, 0], 25, 11),
        ([9, 0], 26, 12), ([10, 0], 28, 12), ([11, 0], 29, 13), ([12, 0], 30, 13),
        ([13, 0], 31, 14), ([14, 0], 33, 15), ([15, 0], 34, 15), ([16, 0], 35, 17),
    ];
    releases
        .into_iter()
        .map(|(gcc, glibcxx, cxxabi)| GccRelease {
            gcc,
            glibcxx,
            cxxabi,
        })
}

impl Version {
    pub fn new(parts: &[u32]) -> Self {
        let mut parts = parts.to_vec();
        while parts.len() > 2 && parts.last() == Some(&0) {
            parts.pop();
        }
        parts.resize(parts.len().max(2), 0);
        Self(parts)
    }

    pub fn parse(text: &str) -> Option<Self> {
        Some(Self::new(&Dotted::parse(text)?.0))
    }

    /// The same with its last number raised by one.
    pub fn next(&self) -> Self {
        let mut parts = self.0.clone();
        parts.last_mut().into_iter().for_each(|last| *last += 1);
        Self(parts)
    }

    /// Reads a value of `max_glibc`.
    pub fn glibc(text: &str) -> Result<Self> {
        let version = Self::parse(number_in(text)).filter(|_| text.contains('.'));
        version.filter(|version| matches!(version.0[..], [2, ..100] | [2, ..100, _])).ok_or_else(|| {
            with_hint(
                format!("`{text}` is not a version of glibc"),
                "write one such as `2.35`, as `ldd --version` prints it on the oldest host; Ubuntu 20.04 has 2.31, 22.04 has 2.35 and 24.04 has 2.39",
            )
        })
    }

    /// Reads a value of `max_glibcxx`.
    pub fn glibcxx(text: &str) -> Result<Self> {
        let version = Self::parse(number_in(text));
        let example = match version.as_ref().map(|version| &version.0[..]) {
            Some(parts @ ([3, 4] | [3, 4, ..100])) => return Ok(Self::new(parts)),
            Some([6, 0, last]) => format!("libstdc++.so.6.0.{last} has `3.4.{last}`"),
            parts => {
                let is_meant = |release: &GccRelease| {
                    release.gcc[1] == 0 && parts.is_some_and(|parts| parts[0] == release.gcc[0])
                };
                let meant = gcc_releases()
                    .find(is_meant)
                    .map(|release| (release.gcc[0], release.glibcxx));
                let (gcc, last) = meant.unwrap_or((12, 30));
                format!("GCC {gcc} has `3.4.{last}`")
            }
        };
        Err(with_hint(
            format!("`{text}` is not a symbol version of libstdc++"),
            format!("write the number of the oldest host's newest `GLIBCXX_` version; {example}"),
        ))
    }
}

/// A ceiling may be written as a symbol version, such as `GLIBC_2.35`.
fn number_in(text: &str) -> &str {
    text.trim().rsplit('_').next().unwrap_or(text)
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&dotted(&self.0))
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
