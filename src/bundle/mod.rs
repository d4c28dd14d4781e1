//! The runtime bundle: what packages hold, the library closure, and its layout.

mod catalog;
pub mod extend;
pub mod layout;
mod plan;
mod scan;

pub use catalog::{Catalog, Source};
pub use plan::{Entry, Plan};
pub use scan::{Contents, Library, SCAN_VERSION, scan};
