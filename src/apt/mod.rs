//! Apt's formats: versions, relations, release files and package indexes.

#[cfg(feature = "lock")]
pub mod index;
pub mod relation;
#[cfg(feature = "lock")]
pub mod release;
#[cfg(feature = "lock")]
pub mod stanza;
pub mod version;

pub use relation::{Dependency, Relation};
pub use version::Version;
