//! The code behind the `accel-repo` binary.
//!
//! The supported interface is the command line. This library exists for the binary and the
//! fuzzers, and may change in any release.

pub mod apt;
pub mod archive;
pub mod bundle;
pub mod check;
pub mod cli;
pub mod elf;
pub mod emit;
pub mod limits;
pub mod lock;
pub mod manifest;
pub mod net;
pub mod repo;
pub mod report;
pub mod text;
pub mod vendor;
pub mod wheel;
