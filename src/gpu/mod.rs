//! GPU targets, and the code and files that belong to each.

mod bundle;
mod choice;
mod codec;
mod embedded;
mod prune;
mod rewrite;
mod sniff;
mod survey;
mod target;
mod thin;

pub use choice::{can_load, substitute};
pub use embedded::embedded_targets;
pub use prune::patch;
pub use sniff::Sniffer;
pub use survey::{Form, Share, Survey, survey};
pub use target::{KNOWN, is_named_for_other, keeps, normalise, serves, target_of};
pub use thin::Pruner;

#[cfg(test)]
mod tests;
