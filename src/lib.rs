//! The code behind the `accel-repo` binary.
//!
//! The supported interface is the command line. This library exists for the binary and the
//! fuzzers, and may change in any release.
//!
//! The modules are listed in layers, and each imports only from those below it. See
//! `CONTRIBUTING.md` for what each holds, and `tests/docs/test_layers.py` for the test.

pub mod cli;

pub mod bazel;
pub mod launch;
#[cfg(feature = "lock")]
pub mod resolve;

pub mod runtime;

pub mod sdk;

pub mod model;

pub mod gpu;
pub mod wheel;

pub mod apt;

pub mod archive;
pub mod elf;
pub mod net;

pub mod file;
pub mod limits;
pub mod parallel;
pub mod path;
pub mod text;

pub mod report;
