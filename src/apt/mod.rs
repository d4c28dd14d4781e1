//! Apt's formats: versions, relations, release files and package indexes.

pub mod index;
pub mod relation;
pub mod release;
pub mod stanza;
pub mod version;

pub use relation::{Dependency, Relation};
pub use version::Version;
