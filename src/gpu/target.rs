//! AMD's GPUs, and which targets' code each of them runs.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use anyhow::Result;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::report::{self, with_hint};

/// The processors of LLVM's AMDGPU backend that ROCm has been built for.
pub const KNOWN: &[&str] = &[
    "gfx701", "gfx801", "gfx802", "gfx803", "gfx810", "gfx900", "gfx902", "gfx904", "gfx906",
    "gfx908", "gfx909", "gfx90a", "gfx90c", "gfx940", "gfx941", "gfx942", "gfx950", "gfx1010",
    "gfx1011", "gfx1012", "gfx1013", "gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034",
    "gfx1035", "gfx1036", "gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151",
    "gfx1152", "gfx1153", "gfx1200", "gfx1201", "gfx1250", "gfx1251",
];

/// The name under which SPIR-V is listed among the targets.
pub(super) const SPIRV: &str = "amdgcnspirv";

/// LLVM's generic targets, and the processors that load each.
#[rustfmt::skip]
const GENERIC: &[(&str, &[&str])] = &[
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx942", "gfx950"]),
    ("gfx10-1-generic", &["gfx1010", "gfx1011", "gfx1012", "gfx1013"]),
    ("gfx10-3-generic", &["gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"]),
    ("gfx11-generic", &["gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"]),
    ("gfx12-generic", &["gfx1200", "gfx1201"]),
];

/// A target without its features: `gfx90a` of `gfx90a:xnack+`.
pub fn processor(target: &str) -> &str {
    target.split(':').next().unwrap_or(target)
}

/// One of the [`KNOWN`] GPUs, such as `gfx942`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct Gfx(&'static str);

impl Gfx {
    /// Reads names with commas between them.
    pub fn parse_list(list: &str) -> Result<Vec<Self>> {
        list.split(',').map(str::parse).collect()
    }

    /// The names for a message: `gfx90a, gfx942`.
    pub fn join<'a>(gpus: impl IntoIterator<Item = &'a Self>) -> String {
        Vec::from_iter(gpus.into_iter().map(|gpu| gpu.0)).join(", ")
    }

    pub fn name(self) -> &'static str {
        self.0
    }

    /// The major version, the minor version and the stepping: 9, 0 and 10 for gfx90a.
    pub fn version(self) -> [u64; 3] {
        let digits = self.0.trim_start_matches("gfx");
        let (major, rest) = digits.split_at(digits.len() - 2);
        let rest = u64::from_str_radix(rest, 16).unwrap_or_default();
        [major.parse().unwrap_or_default(), rest / 16, rest % 16]
    }

    /// Whether the GPU runs code that was built for one of `targets`: its own processor, a family or
    /// a generic target that has it, or SPIR-V. The names have no features.
    pub fn runs_any<T: AsRef<str>>(self, targets: impl IntoIterator<Item = T>) -> bool {
        (targets.into_iter()).any(|target| self.rank(target.as_ref()).is_some())
    }

    /// Where `target` comes in the order in which HIP tries targets; `None` if it is not tried.
    pub(super) fn rank(self, target: &str) -> Option<u8> {
        let family = target.trim_end_matches(['X', 'x']);
        let is_own = target.len() == self.len() && self.starts_with(family);
        let is_generic = match GENERIC.iter().find(|(name, _)| *name == target) {
            Some((_, processors)) => processors.contains(&self.0),
            // A generic target newer than the table goes by its digits: `gfx12-5-generic` is gfx125x.
            None => (target.strip_suffix("-generic"))
                .is_some_and(|family| self.starts_with(&family.replace('-', ""))),
        };
        [is_own, is_generic, target == SPIRV]
            .into_iter()
            .zip(0..)
            .find_map(|(is_tried, rank)| is_tried.then_some(rank))
    }

    /// The processor whose code Debian's HIP, unlike AMD's, loads when there is no other.
    pub fn substitute(self) -> Option<&'static str> {
        match self.0 {
            "gfx902" | "gfx909" | "gfx90c" => Some("gfx900"),
            "gfx1011" | "gfx1012" | "gfx1013" => Some("gfx1010"),
            "gfx1031" | "gfx1032" | "gfx1033" | "gfx1034" | "gfx1035" | "gfx1036" => {
                Some("gfx1030")
            }
            _ => None,
        }
    }
}

impl FromStr for Gfx {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().to_lowercase();
        if let Some(known) = KNOWN.iter().find(|known| **known == name) {
            return Ok(Self(known));
        }
        let guess = match leading_target(&name).filter(|start| KNOWN.contains(start)) {
            Some(start) => format!("write `{start}`, which covers all its variants; "),
            None => String::new(),
        };
        Err(with_hint(
            format!("`{text}` is not a known GPU target"),
            format!("{guess}the known targets are {}", KNOWN.join(", ")),
        ))
    }
}

impl<'de> Deserialize<'de> for Gfx {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        (String::deserialize(deserializer)?.parse())
            .map_err(|error| de::Error::custom(report::explain(&error)))
    }
}

impl Deref for Gfx {
    type Target = str;

    fn deref(&self) -> &str {
        self.0
    }
}

impl fmt::Display for Gfx {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Goes by a target's shape, so that GPUs newer than the known ones are pruned too. Families such as
/// `gfx110X` and `gfx11-generic` do not have that shape.
pub(super) fn leading_target(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("gfx")?;
    let word = rest.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
    let length = if word.starts_with('1') { 4 } else { 3 };
    let (version, _) = word.split_at_checked(length)?;
    // MIOpen appends the number of compute units, in hexadecimal: `gfx942130`, `gfx942e4`.
    let sound = version[..length - 1].bytes().all(|c| c.is_ascii_digit())
        && matches!(word.len() - length, 0 | 2 | 3)
        && word.bytes().all(|c| c.is_ascii_hexdigit());
    sound.then(|| &text[..3 + length])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_checked() {
        assert_eq!(" GFX90A".parse::<Gfx>().unwrap().name(), "gfx90a");
        let error = |name: &str| report::explain(&name.parse::<Gfx>().unwrap_err());
        assert!(error("mi300").contains("gfx942, gfx950"));
        assert!(error("gfx90a:xnack+").contains("write `gfx90a`"));
    }
}
