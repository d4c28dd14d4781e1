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
mod region;
mod repack;
mod scan;
mod stub;
mod tables;
mod verify;
mod versions;
mod watch;

pub use edit::Edits;
pub use identity::{Cpu, Identity};
pub use image::Image;
pub use patch::{Patch, patch, patch_with};
pub use redirect::{Redirect, Replaces};
pub use region::{Pointer, References, Region, Unsupported};
pub use repack::{Item, Piece, Repack};
pub use scan::{Linkage, scan};
pub use stub::Stub;
pub use tables::{Import, Tables};
pub use watch::SectionWatcher;

#[cfg(test)]
mod tests;
