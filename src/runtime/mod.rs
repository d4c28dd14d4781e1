//! From artifacts to a runtime: what they hold, which of it is needed, where it goes, and whether
//! the result loads.

mod catalog;
pub mod check;
pub mod cycles;
mod headers;
pub mod host;
pub mod layout;
mod loader;
pub mod mentions;
mod plan;
#[cfg(feature = "lock")]
pub mod scan;
mod suppliers;
pub mod tar;

pub use catalog::Catalog;
pub use plan::{GENERATED_PREFIX, Part, PartKey, Plan, in_lib};
pub use suppliers::{PackagePath, Suppliers};
