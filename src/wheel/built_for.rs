//! The version of an SDK that a wheel was built for, as far as its names tell.

use super::name::WheelName;
use crate::dotted::Dotted;

/// The SDK that a wheel must be built for.
#[derive(Debug, Clone)]
pub struct BuiltFor {
    /// The SDK's name in messages.
    pub sdk: &'static str,
    /// Empty asks for the highest on offer.
    pub version: Dotted,
    /// Reads the SDK's version from the name of a project, a folder or a file.
    pub version_in: fn(&str) -> Dotted,
}

impl BuiltFor {
    /// What a wheel was built for, by its own name and then by those of the folder and zip it is in.
    pub fn version_of(&self, wheel: &WheelName, places: &[&str]) -> Dotted {
        let version = wheel.version.to_string();
        let local = (self.version_in)(version.split_once('+').map_or("", |(_, local)| local));
        let names = [&*wheel.project].into_iter().chain(places.iter().copied());
        names.map(self.version_in).fold(local, |known, named| {
            if named.0.starts_with(&known.0) {
                named
            } else {
                known
            }
        })
    }

    /// Why `offered` cannot be the wanted version, if it cannot.
    pub fn conflict(&self, offered: &Dotted) -> Option<String> {
        let differs = offered.compare_known(&self.version).is_ne();
        differs.then(|| format!("for {} {offered}, not {}", self.sdk, self.version))
    }

    /// Whether `offered` is known to be the wanted version, as `7.2` is `7.2.0` but `7` is not.
    pub fn is_confirmed_by(&self, offered: &Dotted) -> bool {
        let patch_zero = offered.0.len() == 2 && self.version.0 == [&offered.0[..], &[0]].concat();
        offered.0.starts_with(&self.version.0) || patch_zero
    }
}
