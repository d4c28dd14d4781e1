//! The runtime bundle: what packages hold, the library closure, and its layout.

mod scan;

pub use scan::{Contents, Library, SCAN_VERSION, scan};
