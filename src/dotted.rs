//! Version numbers that are only digits and dots, such as ROCm's and glibc's.

use std::cmp::Ordering;
use std::fmt;

/// As much of a version as is known: `7`, `7.2` or `7.2.0`. Empty when nothing is.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dotted(pub Vec<u32>);

impl Dotted {
    pub fn parse(text: &str) -> Option<Self> {
        let parts: Option<Vec<u32>> = text.split('.').map(|part| part.parse().ok()).collect();
        parts.map(Self)
    }

    /// Compares the parts that both have, so `7` is neither above nor below `7.2`.
    pub fn compare_known(&self, other: &Self) -> Ordering {
        let shared = self.0.len().min(other.0.len());
        self.0[..shared].cmp(&other.0[..shared])
    }
}

/// The parts of a version, as text.
pub fn dotted(parts: &[u32]) -> String {
    let parts: Vec<String> = parts.iter().map(u32::to_string).collect();
    parts.join(".")
}

impl fmt::Display for Dotted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&dotted(&self.0))
    }
}
