//! Choosing one version of each package.

use std::collections::BTreeMap;

use super::{Dependency, Version};

/// What to solve, for one arch.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub arch: String,
    /// Those limited to other arches, as in `x [arm64]`, are skipped. Their order has no effect.
    pub roots: Vec<Dependency>,
    /// Names or globs of packages that the host is taken to supply: they are left out, and a
    /// dependency that one of them would meet counts as met. Excluding a root is an error.
    pub exclude: Vec<String>,
    /// Versions to keep wherever they still fit. A pin never brings a package in.
    pub pins: BTreeMap<String, Version>,
    /// Earlier results, which stand in for pins that no index lists any more. One is kept only
    /// while all of its `depends` keep their pins, and comes back as given except for `root`.
    pub extra: Vec<Package>,
}

/// One chosen package.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Package {
    pub name: String,
    pub version: Version,
    /// Its source's place in the list that was loaded.
    pub source: usize,
    /// One for each mirror.
    pub urls: Vec<String>,
    pub sha256: String,
    pub size: Option<u64>,
    /// It is what meets one of the request's roots.
    pub root: bool,
    /// The chosen packages that meet its `Depends` and `Pre-Depends`, sorted, without itself.
    pub depends: Vec<String>,
}
