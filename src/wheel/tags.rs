//! Which wheels run where: Python versions, platforms and compatibility tags.

use std::cmp::Reverse;
use std::fmt;
use std::str::FromStr;

use anyhow::Result;
use pep440_rs::{Version, VersionSpecifiers};

use super::name::WheelName;
use crate::report::with_hint;

/// A CPython 3.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Python {
    pub minor: u64,
    pub free_threaded: bool,
    pub patch: Option<u64>,
}

impl FromStr for Python {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let suffixes = ["-ft", "-freethreaded", "-nogil", "t"];
        let stem = suffixes.iter().find_map(|end| lower.strip_suffix(end));
        let version = super::version::parse(stem.unwrap_or(&lower));
        match version.as_ref().map(Version::release) {
            Some([3, minor, patch @ ..]) if patch.len() < 2 => Ok(Self {
                minor: *minor,
                free_threaded: stem.is_some(),
                patch: patch.first().copied(),
            }),
            _ => Err(with_hint(
                format!("`{text}` is not a Python 3 version"),
                "write it as `3.12`, `3.12.4` or, for a free-threaded build, `3.13-ft`",
            )),
        }
    }
}

/// Leaves out the patch level, which no tag tells apart.
impl fmt::Display for Python {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let suffix = if self.free_threaded { "-ft" } else { "" };
        write!(f, "3.{}{suffix}", self.minor)
    }
}

impl Python {
    /// Whether it meets a `Requires-Python`. With no patch level, the first or a late one may.
    pub fn meets(self, required: &VersionSpecifiers) -> bool {
        let patches = self.patch.map_or([0, 99], |patch| [patch; 2]);
        let versions = patches.map(|patch| Version::new([3, self.minor, patch]));
        versions.iter().any(|version| required.contains(version))
    }

    /// Higher is more specific; `None` if this Python cannot load the tags.
    fn rank(self, python: &str, abi: &str) -> Option<(u8, u64)> {
        let minor_after = |prefix| python.strip_prefix(prefix)?.parse::<u64>().ok();
        let (own, stable) = match (self.free_threaded, self.minor) {
            (true, minor) => (format!("cp3{minor}t"), "abi3t"),
            (false, minor @ ..8) => (format!("cp3{minor}m"), "abi3"),
            (false, minor) => (format!("cp3{minor}"), "abi3"),
        };
        match (minor_after("cp3"), minor_after("py3")) {
            (Some(minor), _) if minor == self.minor && abi == own => Some((4, minor)),
            (Some(minor), _) if minor <= self.minor && abi == stable => Some((3, minor)),
            (Some(minor), _) if minor == self.minor && abi == "none" => Some((2, minor)),
            (_, Some(minor)) if minor <= self.minor && abi == "none" => Some((1, minor)),
            _ => (python == "py3" && abi == "none").then_some((0, 0)),
        }
    }
}

/// A Linux platform tag.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Platform {
    tag: String,
    cpu: String,
    musl: bool,
    /// The version of the C library; a plain `linux_` tag names none.
    libc: Option<(u32, u32)>,
}

impl Platform {
    pub const DEFAULT: &str = "linux_x86_64";

    fn parse(tag: &str) -> Option<Self> {
        let (family, rest) = tag.split_once('_')?;
        let (libc, cpu) = match family {
            "linux" => (None, rest),
            "manylinux1" => (Some((2, 5)), rest),
            "manylinux2010" => (Some((2, 12)), rest),
            "manylinux2014" => (Some((2, 17)), rest),
            "manylinux" | "musllinux" => {
                let (major, rest) = rest.split_once('_')?;
                let (minor, cpu) = rest.split_once('_')?;
                (Some((major.parse().ok()?, minor.parse().ok()?)), cpu)
            }
            _ => return None,
        };
        Some(Self {
            tag: tag.to_owned(),
            cpu: cpu.to_owned(),
            musl: family == "musllinux",
            libc,
        })
    }

    /// Higher is better. The oldest C library wins, since that wheel loads on the most hosts.
    fn rank(&self, tag: &str) -> Option<(u8, Reverse<(u32, u32)>)> {
        if tag == "any" {
            return Some((0, Reverse((0, 0))));
        }
        let wheel = Self::parse(tag).filter(|wheel| wheel.cpu == self.cpu)?;
        let Some(needed) = wheel.libc else {
            return Some((1, Reverse((0, 0))));
        };
        let loads = wheel.musl == self.musl && self.libc.is_none_or(|libc| needed <= libc);
        loads.then_some((2, Reverse(needed)))
    }
}

impl FromStr for Platform {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text.trim()).ok_or_else(|| {
            with_hint(
                format!("`{text}` is not a Linux platform tag"),
                "write `linux_x86_64` or `linux_aarch64`, or `manylinux_2_28_x86_64` to take only wheels that load on glibc 2.28",
            )
        })
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.tag)
    }
}

/// How well a wheel suits a Python and a platform. Of two builds of one version, the greater wins.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    python: (u8, u64),
    platform: (u8, Reverse<(u32, u32)>),
    build: Option<(u64, String)>,
}

/// The error says why the wheel does not run there. With no `python`, it must run on every one.
pub fn fit(wheel: &WheelName, python: Option<Python>, platform: &Platform) -> Result<Fit, String> {
    let pairs = wheel.pythons.iter();
    let pairs = pairs.flat_map(|tag| wheel.abis.iter().map(move |abi| (tag, abi)));
    let ranks = pairs.filter_map(|(tag, abi)| match python {
        Some(python) => python.rank(tag, abi),
        None => (tag == "py3" && abi == "none").then_some((0, 0)),
    });
    let platforms = wheel.platforms.iter().filter_map(|tag| platform.rank(tag));
    Ok(Fit {
        python: ranks.max().ok_or_else(|| match python {
            Some(python) => format!("not for Python {python}"),
            None => "not for every Python, and `python` names none".to_owned(),
        })?,
        platform: platforms
            .max()
            .ok_or_else(|| format!("not for {platform}"))?,
        build: wheel.build.clone(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit_of(tags: &str, python: &str, platform: &str) -> Result<Fit, String> {
        let wheel = format!("a-1-{tags}.whl").parse().unwrap();
        fit(&wheel, python.parse().ok(), &platform.parse().unwrap())
    }

    #[test]
    fn reads_python_as_people_write_it() {
        for (text, expected) in [
            (" 3.12.4\n", "3.12"),
            ("3.14.0rc1", "3.14"),
            ("3.13-ft", "3.13-ft"),
            ("3.13.1t", "3.13-ft"),
            ("3.14-freethreaded", "3.14-ft"),
        ] {
            assert_eq!(text.parse::<Python>().unwrap().to_string(), expected);
        }
        for text in ["", "3", "312", "2.7", "3.x", "3.1.2.3"] {
            assert!(text.parse::<Python>().is_err(), "{text}");
        }
    }

    #[test]
    fn python_tags() {
        for (tags, python, fits) in [
            ("cp313-cp313t", "3.13", false),
            ("cp313-cp313", "3.13-ft", false),
            ("cp313-cp313t", "3.13-ft", true),
            ("cp310-cp310", "3.1", false),
            ("cp39-abi3", "3.12", true),
            ("cp313-abi3", "3.12", false),
            ("cp39-abi3", "3.13-ft", false),
            ("py2.py3-none", "3.13-ft", true),
            ("py2-none", "3.12", false),
            ("py3-none", "", true),
            ("cp312-cp312", "", false),
        ] {
            let found = fit_of(&format!("{tags}-any"), python, Platform::DEFAULT);
            assert_eq!(found.is_ok(), fits, "{tags} on {python}");
        }
    }

    #[test]
    fn platform_tags() {
        for (tag, platform, fits) in [
            ("manylinux_2_39_x86_64", "linux_x86_64", true),
            ("manylinux_2_39_x86_64", "manylinux_2_28_x86_64", false),
            ("manylinux2014_x86_64", "manylinux_2_28_x86_64", true),
            ("manylinux_2_28_aarch64", "linux_x86_64", false),
            ("musllinux_1_2_x86_64", "linux_x86_64", false),
            ("macosx_11_0_x86_64", "linux_x86_64", false),
        ] {
            let found = fit_of(&format!("py3-none-{tag}"), "3.12", platform);
            assert_eq!(found.is_ok(), fits, "{tag} on {platform}");
        }
    }

    #[test]
    fn the_most_specific_and_most_portable_build_wins() {
        let ascending = [
            "py3-none-any",
            "cp39-abi3-linux_x86_64",
            "cp312-cp312-linux_x86_64",
            "cp312-cp312-manylinux_2_34_x86_64",
            "cp312-cp312-manylinux2014_x86_64",
            "2-cp312-cp312-manylinux2014_x86_64",
            "10-cp312-cp312-manylinux2014_x86_64",
        ];
        let fits = ascending.map(|tags| fit_of(tags, "3.12", Platform::DEFAULT).unwrap());
        assert!(fits.is_sorted_by(|a, b| a < b));
    }
}
