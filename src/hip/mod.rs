//! The HIP compiler: which packages have it, which of their files it needs, and the actions that run it.

pub mod combine;
pub mod compile;
pub mod cut;
pub mod database;
mod driver;
mod entries;
pub mod facts;
mod flags;
pub mod host;
pub mod inclusions;
pub mod link;
pub mod mixture;
#[cfg(feature = "lock")]
pub mod packages;
pub mod relocatable;
pub mod sources;
mod units;
pub mod words;

/// How the folder of HIP's headers ends, in a package and in a runtime.
pub const HEADERS: &str = "include/hip";
/// The library that compiled kernels register with.
pub const RUNTIME_LIBRARY: &str = "libamdhip64.so";
