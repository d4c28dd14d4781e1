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
pub use embedded::{ANY_GPU, embedded_targets, packs};
pub use prune::patch;
pub use sniff::Sniffer;
pub use survey::{Form, Share, Survey, survey};
pub use target::{
    KNOWN, is_named_for_other, keeps, normalise, normalise_list, serves, target_of, version,
};
pub use thin::Pruner;

#[cfg(test)]
mod tests;
