//! Everything that a list of sources offers.

use anyhow::Result;

use super::{Dependency, Package, Request, Source, Version};
use crate::net::Client;

/// The verified indexes of some sources, for some arches.
pub struct Catalog {}

impl Catalog {
    /// Fetches and verifies the sources in parallel. One that lacks an arch offers nothing for it.
    pub fn load(_client: &Client, _sources: &[Source], _arches: &[String]) -> Result<Self> {
        todo!()
    }

    /// The primary key that signed the source at that place in the list; `None` if it is unsigned.
    pub fn signer(&self, _source: usize) -> Option<&str> {
        todo!()
    }

    /// The name of every real package, sorted.
    pub fn names(&self, _arch: &str) -> Vec<&str> {
        todo!()
    }

    /// The versions of a real package, the preferred one first.
    pub fn versions(&self, _arch: &str, _name: &str) -> Result<Vec<Version>> {
        todo!()
    }

    /// The `Pre-Depends` and `Depends` of one of [`Catalog::versions`].
    pub fn depends(&self, _arch: &str, _name: &str, _version: &Version) -> Result<Vec<Dependency>> {
        todo!()
    }

    /// The roots and all that they need, sorted by name.
    pub fn solve(&self, _request: &Request) -> Result<Vec<Package>> {
        todo!()
    }
}
