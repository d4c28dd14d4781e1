//! The lock stage, and the other commands that start from a manifest or a lock.
//!
//! This is all that the Cargo feature `lock` holds. Fetching needs none of it, so a first build
//! does not wait for OpenPGP and the solver to compile.

pub mod add;
mod apt;
pub mod diff;
pub mod import;
mod packages;
mod previous;
pub mod progress;
mod repair;
mod review;
pub mod root_list;
pub mod sbom;
mod scan;
mod sources;
mod stage;
pub mod starter;
mod suppliers;
mod undeclared;
mod unmatched;
mod wheels;
pub mod why;
pub mod why_library;

pub use previous::{Previous, Update};
pub use stage::Stage;
pub use unmatched::warn_of_unused_values;
