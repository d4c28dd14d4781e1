//! The lock stage, and the lock file's format, freshness and diff.

mod file;

pub use file::{Lock, LockedPackage};
