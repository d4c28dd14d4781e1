//! Bounds on what untrusted input may cost. Each can be raised through the environment.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::report::{Problem, with_hint};

/// One adjustable bound.
#[derive(Debug, Clone, Copy)]
pub struct Limit {
    /// The environment variable that overrides `default`.
    pub variable: &'static str,
    /// What is counted, worded to follow "more than N".
    pub unit: &'static str,
    pub default: u64,
}

const fn limit(variable: &'static str, unit: &'static str, default: u64) -> Limit {
    Limit {
        variable,
        unit,
        default,
    }
}

pub const UNPACKED_SIZE: Limit = limit("ACCEL_REPO_MAX_UNPACKED_SIZE", "unpacked bytes", 64 << 30);
pub const MEMBERS: Limit = limit("ACCEL_REPO_MAX_MEMBERS", "members", 1_000_000);
pub const NESTING: Limit = limit("ACCEL_REPO_MAX_NESTING", "levels of nesting", 128);
pub const DECODER_MEMORY: Limit = limit(
    "ACCEL_REPO_MAX_DECODER_MEMORY",
    "bytes of compression window",
    192 << 20,
);
pub const FILE_SIZE: Limit = limit("ACCEL_REPO_MAX_FILE_SIZE", "bytes", 1 << 30);
pub const INDEX_SIZE: Limit = limit("ACCEL_REPO_MAX_INDEX_SIZE", "bytes of index", 1 << 30);
pub const INDEX_NAMES: Limit = limit("ACCEL_REPO_MAX_INDEX_NAMES", "package names", 10_000_000);
pub const LISTED_FILES: Limit = limit(
    "ACCEL_REPO_MAX_LISTED_FILES",
    "entries for the wanted libraries",
    100_000,
);
pub const LINE_LENGTH: Limit = limit("ACCEL_REPO_MAX_LINE_LENGTH", "bytes in one line", 1 << 20);
pub const SOLVER_STEPS: Limit = limit("ACCEL_REPO_MAX_SOLVER_STEPS", "steps", 100_000_000);
pub const ELF_TABLE_SIZE: Limit = limit(
    "ACCEL_REPO_MAX_ELF_TABLE_SIZE",
    "bytes in one ELF table",
    256 << 20,
);
pub const FATBIN_SIZE: Limit = limit(
    "ACCEL_REPO_MAX_BUNDLE_SIZE",
    "bytes in one unpacked bundle of GPU code",
    16 << 30,
);
pub const SEARCH_PACKAGES: Limit = limit("ACCEL_REPO_MAX_SEARCH_PACKAGES", "packages", 2000);
pub const SEARCH_SIZE: Limit = limit("ACCEL_REPO_MAX_SEARCH_SIZE", "bytes", 2 << 30);
pub const PAGES: Limit = limit("ACCEL_REPO_MAX_PAGES", "pages of releases", 1000);
pub const REDIRECTS: Limit = limit("ACCEL_REPO_MAX_REDIRECTS", "redirects", 10);
pub const RESPONSE_SIZE: Limit = limit("ACCEL_REPO_MAX_RESPONSE_SIZE", "bytes", 256 << 20);
pub const DOWNLOAD_SIZE: Limit = limit("ACCEL_REPO_MAX_DOWNLOAD_SIZE", "bytes", 32 << 30);
pub const TIMEOUT: Limit = limit("ACCEL_REPO_TIMEOUT", "seconds", 30);
pub const RETRIES: Limit = limit("ACCEL_REPO_RETRIES", "retries", 4);
pub const JOBS: Limit = limit("ACCEL_REPO_JOBS", "parallel downloads", 8);

impl Limit {
    /// The bound in force.
    pub fn get(self) -> Result<u64> {
        match std::env::var(self.variable) {
            Ok(value) if !value.trim().is_empty() => value.trim().parse().map_err(|_| {
                with_hint(
                    format!(
                        "{} is `{value}`, which is not a whole number",
                        self.variable
                    ),
                    format!("give the number of {}, such as {}", self.unit, self.default),
                )
            }),
            _ => Ok(self.default),
        }
    }

    /// The whole of a file, which may be a pipe, if its bytes are within the bound.
    pub fn read(self, path: &Path) -> Result<Vec<u8>> {
        let read = || self.read_from(File::open(path)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Like [`Limit::read`], for the rest of a stream.
    pub fn read_from(self, stream: impl Read) -> Result<Vec<u8>> {
        let (bound, mut bytes) = (self.get()?, Vec::new());
        stream
            .take(bound.saturating_add(1))
            .read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= bound, self.exceeded(bound));
        Ok(bytes)
    }

    /// The error for input that goes past `bound`, the value that [`Limit::get`] gave.
    pub fn exceeded(self, bound: u64) -> anyhow::Error {
        self.problem(bound).into()
    }

    /// Like [`Limit::exceeded`], for the inside of an `io::Error`.
    pub fn problem(self, bound: u64) -> Problem {
        Problem::new(
            format!("it has more than {bound} {}", self.unit),
            format!("if the input is genuine, set {} higher", self.variable),
        )
    }
}
