//! The names of Python's C interface, which extension modules leave undefined.
//!
//! `tools/python_table.py` writes `python.txt`.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::table::{Expander, body};

/// The newest Python 3 of the table.
const NEWEST_MINOR: u32 = 15;

static NAMES: LazyLock<HashSet<Box<[u8]>>> = LazyLock::new(|| {
    let mut expander = Expander::default();
    (body(include_str!("python.txt")).flat_map(|line| expander.names(line))).collect()
});

fn has_pythons_prefix(symbol: &[u8]) -> bool {
    symbol.starts_with(b"Py") || symbol.starts_with(b"_Py")
}

/// Whether some release of CPython exports a name. PyPy's all start alike.
pub fn is_python(symbol: &[u8]) -> bool {
    let is_pypy = symbol.starts_with(b"PyPy") || symbol.starts_with(b"_PyPy");
    is_pypy || (has_pythons_prefix(symbol) && NAMES.contains(symbol))
}

/// Whether a module's name, such as `x.cpython-316-x86_64-linux-gnu.so`, is for a release that may have added the symbol.
pub fn may_be_of_newer_python(symbol: &[u8], module: &str) -> bool {
    let tag = module.rsplit_once(".cpython-3").map_or("", |(_, tag)| tag);
    let minor = tag.split(|c: char| !c.is_ascii_digit()).next();
    has_pythons_prefix(symbol) && minor.and_then(|minor| minor.parse().ok()) > Some(NEWEST_MINOR)
}
