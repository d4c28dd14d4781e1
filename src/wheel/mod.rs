//! Python wheels: names, tags, package indexes, GitHub releases and installation.

pub mod built_for;
pub mod github;
#[cfg(feature = "lock")]
pub mod index;
pub mod install;
pub mod name;
pub mod offer;
pub mod tags;
pub mod version;
