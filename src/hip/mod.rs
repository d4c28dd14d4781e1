//! The HIP compiler: which packages have it, which of their files it needs, and the actions that run it.

pub mod compile;
pub mod cut;
mod driver;
pub mod facts;
pub mod host;
pub mod link;
#[cfg(feature = "lock")]
pub mod packages;
mod relocatable;
pub mod sources;

/// How the folder of HIP's headers ends, in a package and in a runtime.
pub const HEADERS: &str = "include/hip";
/// The library that compiled kernels register with.
pub const RUNTIME_LIBRARY: &str = "libamdhip64.so";
