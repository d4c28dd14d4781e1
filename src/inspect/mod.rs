//! The commands that only read locks: `why`, `diff` and `sbom`.

pub mod diff;
pub mod sbom;
pub mod why;
pub mod why_library;
