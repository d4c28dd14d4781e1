//! The lock stage, and the lock file's format, freshness and diff.

mod distroless;
mod file;
mod fresh;
#[cfg(feature = "lock")]
pub mod sbom;
pub mod write;

pub use file::{FORMAT, Lock, LockedPackage, LockedRelease};
