//! The lock stage: from a manifest and the previous lock to a new lock.

mod archives;
pub mod finder;
pub mod packages;
pub mod previous;
pub mod progress;
mod repair;
mod review;
pub mod scan;
pub mod sources;
mod stage;
mod undeclared;
mod wheels;

pub use previous::{Previous, Update};
pub use review::warn_of_unused_values;
pub use stage::Stage;
