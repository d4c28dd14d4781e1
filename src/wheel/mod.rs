//! Python wheels: names, selection, GitHub releases, package indexes and installation.

pub mod github;
pub mod install;
pub mod jax;
pub mod link;
pub mod name;
pub mod offer;
pub mod pin;
pub mod tags;
pub mod version;
