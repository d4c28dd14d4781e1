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
mod parallel;
mod path;
mod text;

mod limits;

mod report;

pub use cli::main;

/// The parsers that `fuzz/` drives.
#[cfg(feature = "fuzzing")]
pub mod fuzzing {
    pub use crate::apt::{Version, index::Index, relation::parse_list, release::Release};
    pub use crate::archive::{Options, names, unpack, visit};
    pub use crate::edit::{import, root_list::RootList};
    pub use crate::elf::{Edits, Image, patch, scan};
    pub use crate::gpu::{Gfx, Sniffer, embedded_targets, keeps, patch as prune, targets_of};
    pub use crate::hip::{host::Host, inclusions::Inclusions, relocatable, words};
    pub use crate::inspect::{diff, sbom, why};
    pub use crate::launch::journal::Journal;
    pub use crate::lock::Previous;
    pub use crate::model::{Lock, Manifest};
    pub use crate::net::{Response, Url, netrc, proxy, redact, rewrite};
    pub use crate::repository::{contents, keyring, trust};
    pub use crate::runtime::{Catalog, Plan, check, scan::scan as scan_package};
    pub use crate::sdk::{normalise as normalise_sdk, rules, rules_of, stands_for};
    pub use crate::wheel::{github, index, install, name, tags, version};
}
