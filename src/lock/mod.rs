//! The lock stage, and the lock file's format, freshness and diff.

mod distroless;
mod file;
mod fresh;
#[cfg(feature = "lock")]
pub mod sbom;
pub mod write;

#[cfg(feature = "lock")]
pub mod diff;
#[cfg(feature = "lock")]
pub mod import;
#[cfg(feature = "lock")]
mod packages;
#[cfg(feature = "lock")]
mod previous;
#[cfg(feature = "lock")]
mod scan;
#[cfg(feature = "lock")]
pub mod sources;
#[cfg(feature = "lock")]
mod stage;
#[cfg(feature = "lock")]
pub mod why;

pub use file::{FORMAT, Lock, LockedPackage, LockedRelease};
#[cfg(feature = "lock")]
pub use {
    previous::{Previous, Update, names_package},
    stage::Stage,
};
