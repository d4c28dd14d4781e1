//! The code behind the `accel-repo` binary, whose command line is the only supported interface.
//!
//! The modules are listed in layers, and each imports only from those below it. See
//! `CONTRIBUTING.md` for what each holds, and `tests/docs/test_layers.py` for the test.

// The modules are private, so the compiler generates no code for what a build does not call. Without
// the feature `lock` that includes the few functions of shared types that only locking uses.
#![cfg_attr(not(feature = "lock"), allow(dead_code, unused_imports))]

mod cli;

mod bazel;
#[cfg(feature = "lock")]
mod edit;
#[cfg(feature = "lock")]
mod inspect;
mod launch;

mod folder;
#[cfg(feature = "lock")]
mod lock;

mod hip;
#[cfg(feature = "lock")]
mod repository;

mod runtime;

mod sdk;

mod model;

mod gpu;
mod wheel;

mod apt;

mod archive;
mod elf;
mod net;

mod file;

mod dotted;
mod graph;
mod limits;
mod parallel;
mod path;
mod text;

mod report;

pub use cli::main;

/// The parsers that `fuzz/` drives.
#[cfg(feature = "fuzzing")]
pub mod fuzzing {
    pub use crate::apt::{Version, relation::parse_list, release::Release};
    pub use crate::archive::{Options, names, unpack};
    pub use crate::elf::{Edits, Image, patch, scan};
    pub use crate::gpu::{Gfx, Sniffer, embedded_targets, patch as prune};
    pub use crate::wheel::{name, tags, version};
}
