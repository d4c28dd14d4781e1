//! One apt repository: where it is, and fetching its verified indexes.

use std::fmt;

use anyhow::Result;

use super::Trust;
use crate::net::Client;

/// One line of a `sources.list`.
#[derive(Debug, Clone)]
pub struct Source {
    /// Mirrors of the same content, tried in order.
    pub urls: Vec<String>,
    /// Ends in `/` for a flat repository, which has no components.
    pub suite: String,
    pub components: Vec<String>,
    /// A package from a source of higher priority wins, whatever its version. Apt's default is 500.
    pub priority: i32,
    pub trust: Trust,
    /// Accepts a release file past its `Valid-Until`, as a snapshot's is.
    pub ignore_valid_until: bool,
}

/// The cause, found by `downcast_ref`, when every mirror says that a source does not exist.
#[derive(Debug)]
pub struct Missing {
    /// Its place in the list given to [`Catalog::load`](super::Catalog::load).
    pub source: usize,
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("there is no apt repository at this address")
    }
}

impl std::error::Error for Missing {}

impl Source {
    /// Whether any mirror has a release file for the suite. Verifies nothing.
    pub fn exists(&self, _client: &Client) -> Result<bool> {
        todo!()
    }
}
