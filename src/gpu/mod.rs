//! GPU targets, and the code and files that belong to each.

mod choice;
mod codec;
mod embedded;
mod fatbin;
mod names;
mod prune;
mod rewrite;
#[cfg(feature = "lock")]
mod sniff;
mod survey;
mod target;
mod thin;

pub use embedded::{ANY_GPU, embedded_targets, packs};
pub use names::{keeps, target_of, targets_of};
pub use prune::patch;
#[cfg(feature = "lock")]
pub use sniff::Sniffer;
pub use survey::{Form, Share, Survey, survey};
pub use target::{Gfx, processor};
pub use thin::Pruner;

#[cfg(test)]
mod tests;
