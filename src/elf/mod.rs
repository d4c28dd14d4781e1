//! Reading, editing and generating ELF files.

mod block;
mod edit;
mod hash;
mod identity;
mod image;
mod layout;
mod output;
mod patch;
mod redirect;
mod scan;
mod stub;
mod tables;
mod verify;
mod versions;

pub use edit::Edits;
pub use identity::{Cpu, Identity};
pub use image::Image;
pub use patch::patch;
pub use redirect::Redirect;
pub use scan::{Linkage, scan};
pub use stub::Stub;
pub use tables::{Import, Tables};

#[cfg(test)]
mod tests;
