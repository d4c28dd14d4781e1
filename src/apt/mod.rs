//! Apt repositories: versions, relations, indexes, signatures and solving.

pub mod relation;
pub mod release;
pub mod version;

#[cfg(feature = "lock")]
mod catalog;
#[cfg(feature = "lock")]
mod index;
#[cfg(feature = "lock")]
mod keyring;
#[cfg(feature = "lock")]
mod solve;
#[cfg(feature = "lock")]
mod source;
#[cfg(feature = "lock")]
mod stanza;
#[cfg(feature = "lock")]
mod trust;

pub use relation::{Dependency, Relation};
pub use version::Version;
#[cfg(feature = "lock")]
pub use {
    catalog::Catalog,
    keyring::Keyring,
    solve::{Package, Request},
    source::{Missing, Source},
    trust::Trust,
};
