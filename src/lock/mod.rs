//! The lock stage, and the lock file's format, freshness and diff.

mod distroless;
mod file;
mod fresh;
pub mod write;

pub use file::{FORMAT, Lock, LockedPackage, LockedRelease};
