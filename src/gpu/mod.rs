//! GPU targets, and the code and files that belong to each.

mod target;

pub use target::{KNOWN, is_named_for_other, keeps, normalise, serves, target_of};
