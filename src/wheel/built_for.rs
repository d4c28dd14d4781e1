//! The version of an SDK that a wheel was built for, as far as its names tell.

use std::cmp::Ordering;
use std::fmt;

use super::name::WheelName;

/// As much of an SDK's version as is known: `7`, `7.2` or `7.2.0`. Empty when nothing is.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SdkVersion(pub Vec<u32>);

impl SdkVersion {
    /// Compares the parts that both have, so `7` is neither above nor below `7.2`.
    pub fn compare_known(&self, other: &Self) -> Ordering {
        let shared = self.0.len().min(other.0.len());
        self.0[..shared].cmp(&other.0[..shared])
    }
}

impl fmt::Display for SdkVersion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts: Vec<String> = self.0.iter().map(u32::to_string).collect();
        f.write_str(&parts.join("."))
    }
}

/// The SDK that a wheel must be built for.
#[derive(Debug, Clone)]
pub struct BuiltFor {
    /// The SDK's name in messages.
    pub sdk: &'static str,
    /// Empty asks for the highest on offer.
    pub version: SdkVersion,
    /// Reads the SDK's version from the name of a project, a folder or a file.
    pub version_in: fn(&str) -> SdkVersion,
}

impl BuiltFor {
    /// What a wheel was built for, by its own name and then by those of the folder and zip it is in.
    pub fn version_of(&self, wheel: &WheelName, places: &[&str]) -> SdkVersion {
        let version = wheel.version.to_string();
        let local = (self.version_in)(version.split_once('+').map_or("", |(_, local)| local));
        let names = [&*wheel.project].into_iter().chain(places.iter().copied());
        names
            .map(self.version_in)
            .fold(local, |known, named| match named.0.starts_with(&known.0) {
                true => named,
                false => known,
            })
    }

    /// Why `offered` cannot be the wanted version, if it cannot.
    pub fn conflict(&self, offered: &SdkVersion) -> Option<String> {
        let differs = offered.compare_known(&self.version).is_ne();
        differs.then(|| format!("for {} {offered}, not {}", self.sdk, self.version))
    }

    /// Whether `offered` is known to be the wanted version, as `7.2` is `7.2.0` but `7` is not.
    pub fn is_confirmed_by(&self, offered: &SdkVersion) -> bool {
        let patch_zero = offered.0.len() == 2 && self.version.0 == [&offered.0[..], &[0]].concat();
        offered.0.starts_with(&self.version.0) || patch_zero
    }
}
