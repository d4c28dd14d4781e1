//! OpenPGP signatures on release files.

use anyhow::Result;

/// What a source's release file must be signed by.
#[derive(Debug, Clone)]
pub enum Trust {
    /// Nothing. Indexes are still checked against the release file, if there is one.
    Unsigned,
    Signed {
        keyring: Keyring,
        /// The primary keys that count, in upper-case hex. Empty allows the whole keyring.
        fingerprints: Vec<String>,
    },
}

/// Public keys.
#[derive(Debug, Clone)]
pub struct Keyring {}

impl Keyring {
    /// Reads binary or armoured keys.
    pub fn parse(_bytes: &[u8]) -> Result<Self> {
        todo!()
    }

    /// The fingerprints of the primary keys, in upper-case hex.
    pub fn fingerprints(&self) -> Vec<String> {
        todo!()
    }
}
