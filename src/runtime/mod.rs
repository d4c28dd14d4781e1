//! From artifacts to a runtime: what they hold, which of it is needed, where it goes, and whether
//! the result loads.

mod catalog;
pub mod check;
pub mod cycles;
mod headers;
pub mod host;
pub mod layout;
mod plan;
pub mod review;
pub mod scan;
pub mod tar;

pub use catalog::{Catalog, PackagePath};
pub use plan::{GENERATED_PREFIX, Part, Plan, in_lib};
