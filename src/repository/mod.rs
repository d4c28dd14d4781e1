//! Apt repositories: fetching and verifying their indexes, and choosing packages from them.

mod catalog;
pub mod contents;
pub mod keyring;
mod mirrors;
mod solve;
mod source;
mod suite;
pub mod trust;

pub use catalog::{AptCatalog, FailedSource};
pub use keyring::Keyring;
pub use solve::{Package, Request};
pub use source::Repository;
pub use trust::Trust;
