//! Python wheels: names, selection, GitHub releases, package indexes and installation.

pub mod install;
pub mod pin;
