//! The manifest, the lock and what they describe: plain data, read and written.

pub mod allow;
mod arch;
mod artifact;
pub mod ceiling;
pub mod contents;
pub mod lock;
pub mod manifest;
pub mod rules;

pub use arch::Arch;
pub use artifact::{Artifact, Kind, Role, WheelFile};
pub use contents::Contents;
pub use lock::{Lock, LockedRelease};
pub use manifest::Manifest;
pub use rules::Rules;

/// Whether a value is left out of a lock. A key that is not set must never be written, or an
/// older lock would differ from its manifest.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
