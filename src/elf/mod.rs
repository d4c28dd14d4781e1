//! Reading, editing and generating ELF files.

mod block;
mod class;
mod edit;
mod hash;
mod identity;
mod image;
mod layout;
mod loadable;
mod lookup;
pub mod origin;
mod output;
mod patch;
mod redirect;
mod region;
mod relocations;
mod repack;
mod scan;
mod stub;
mod tables;
mod verify;
mod versions;
#[cfg(feature = "lock")]
mod watch;

pub use class::Class;
pub use edit::Edits;
pub use identity::{Cpu, Identity};
pub use image::Image;
pub use loadable::{Dependency, Loadable, ThreadData};
pub use lookup::{Export, Import, VersionOffer};
pub use patch::{Patch, needs_no_loader, patch, patch_with};
pub use redirect::{Redirect, Replaces};
pub use region::{Pointer, Region, Unsupported};
pub use repack::{Item, Piece, Repack};
pub use scan::{Linkage, scan, scan_file};
pub use stub::Stub;
pub use tables::{Tables, VersionNeed};
#[cfg(feature = "lock")]
pub use watch::SectionWatcher;

#[cfg(test)]
mod tests;
