//! Three tiny libraries that lead the loader from Bazel's `_solib` folder to a library of the runtime.
//!
//! The first has the library's name, and lies in `_solib`. The hub is in one place in the output
//! tree and in another in runfiles, so the first searches both for the second. It cannot search for
//! the library, whose name would lead back to itself. The second lies in the hub, and gives a path.
//!
//! Both have a DT_FILTER, which the loader follows like a DT_NEEDED, except that it puts the result
//! in front. So symbols resolve in the same order as if the program had loaded the library itself.
//!
//! Some libraries look for their own name in `dl_iterate_phdr`'s list, and for their data beside the
//! first or the last match. The first match is the library. The last would be a forwarder, so the
//! second forwarder needs a third, which has that name too and lies beside the library.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::elf::{self, Stub, origin};
use crate::file::write_output;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// The hub's canonical name.
    hub: String,
    /// The library in the hub's `runtime/lib`.
    library: PathBuf,
    /// Where the first two go. The folder is directly in the hub.
    first: PathBuf,
    second: PathBuf,
    /// Where the third goes, beside the library.
    last: PathBuf,
}

fn name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

pub fn run(request: Request) -> Result<()> {
    let linkage = elf::scan_file(&request.library)?;
    let machine = linkage.context("the library is not an ELF file")?.machine;

    let (hub, soname) = (&request.hub, name(&request.library));
    let folder = name(request.second.parent().unwrap_or(Path::new("")));
    let in_runtime = |name: &str| origin::at(&format!("../runtime/lib/{name}"));
    let first = Stub {
        machine,
        soname: format!("{soname}.solib"),
        rpath: ["external", ".."]
            .map(|side| origin::at(&format!("../../{side}/{hub}/{folder}")))
            .join(":"),
        ..Stub::default()
    };
    let last = Stub {
        machine,
        soname: name(&request.last),
        needed: vec![soname.clone()],
        rpath: origin::OWN_FOLDER.to_owned(),
        ..Stub::default()
    };
    let second = Stub {
        machine,
        soname: name(&request.second),
        // Naming the soname teaches it to the loader, which would otherwise look in the first
        // forwarder for the symbol versions that a program needs.
        needed: vec![soname.clone(), in_runtime(&last.soname)],
        ..Stub::default()
    };
    write_output(&request.first, first.to_filter_bytes(&second.soname)?)?;
    write_output(&request.last, last.to_bytes()?)?;
    let library = in_runtime(&soname);
    write_output(&request.second, second.to_filter_bytes(&library)?)
}
