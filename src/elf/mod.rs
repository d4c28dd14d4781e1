//! Reading, editing and generating ELF files.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::Result;

/// What the loader needs to know of a shared object before it maps it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Linkage {
    /// `e_machine`.
    pub machine: u16,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// It has an interpreter and no soname: a program, not a library.
    pub is_program: bool,
}

/// Reads a file that can only be streamed. `None` if it is not dynamically linked 64-bit ELF.
pub fn scan(_stream: &mut dyn Read) -> Result<Option<Linkage>> {
    todo!()
}

/// Changes to a file's dynamic tables, applied in one pass.
#[derive(Debug, Clone, Default)]
pub struct Edits {
    pub soname: Option<String>,
    pub add_needed: Vec<String>,
    pub remove_needed: Vec<String>,
    pub replace_needed: BTreeMap<String, String>,
    pub set_rpath: Option<String>,
    pub add_rpath: Vec<String>,
    pub remove_rpath: Vec<String>,
    pub rename_symbols: BTreeMap<String, String>,
    /// Makes a rename of an absent symbol an error, not a warning.
    pub strict: bool,
}

/// Writes an edited, verified copy of `input`, and returns warnings.
pub fn patch(_input: &Path, _output: &Path, _edits: &Edits) -> Result<Vec<String>> {
    todo!()
}

/// A tiny generated shared library.
#[derive(Debug, Clone, Default)]
pub struct Stub {
    pub machine: u16,
    pub soname: String,
    pub needed: Vec<String>,
    pub rpath: String,
    pub redirect: Option<Redirect>,
}

/// An exported function that behaves as `fopen64`, except that an absolute path whose last
/// component is `file_name` opens `target`, which is relative to the stub's own folder.
#[derive(Debug, Clone, Default)]
pub struct Redirect {
    pub symbol: String,
    pub file_name: String,
    pub target: String,
}

impl Stub {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        todo!()
    }
}
