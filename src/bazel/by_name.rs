//! The folders that a Python program puts in `LD_LIBRARY_PATH`, to find a runtime's libraries by name.
//!
//! The runtime's own `lib/` would not do: every child process would take zlib, ncurses and the like
//! from it. The top folder has only the vendor's libraries, the roots' and the user's. Each other
//! library has a folder under `general/`, for a host that lacks it. All the files are forwarders,
//! as in `forward.rs`, so a library is loaded from beside its siblings and its data.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::archive::names::relative;
use crate::elf::{Stub, origin};
use crate::file::write_output;
use crate::model::contents::{stem, unversioned};
use crate::model::{Arch, Lock, Manifest};
use crate::path::{base_name, join, parent};
use crate::runtime::host::is_glibc_library;
use crate::runtime::{Catalog, Plan, layout};
use crate::sdk;

// These two mirror bazel/site/rules_accel_site/runtime.py.
/// The file that names the variable for the runtime's folder. It is empty if there is none.
const ROOT_VARIABLE: &str = "root_variable";
/// Its folders are named by soname, and also hold that library's unversioned name.
const GENERAL: &str = "general";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    lock: PathBuf,
    arch: String,
    /// The name of the runtime's folder, which lies beside `out`.
    runtime: String,
    /// Paths in the runtime.
    libraries: BTreeSet<String>,
    /// The paths of the files that a user has put there.
    users: Vec<String>,
    /// A further folder of libraries: its path in the runtime, and where the action finds it.
    nested: Option<(String, PathBuf)>,
    out: PathBuf,
}

impl Request {
    /// The stems of the libraries that the manifest or the bundle names.
    fn asked_for(&self, lock: &Lock) -> Result<BTreeSet<String>> {
        let rules = sdk::rules_of(lock);
        let catalog = Catalog::new(lock, &self.arch, &rules).context("the lock is not scanned")?;
        let roots = Plan::new(catalog, &self.arch)?.roots()?;
        let paths = (roots.iter().map(|key| key.as_str()))
            .chain(self.users.iter().map(String::as_str))
            .filter(|path| parent(path) == "lib");
        Ok(paths.map(|path| stem(base_name(path)).to_owned()).collect())
    }

    /// Writes the forwarder to the library at `path` into `folder` of `out`.
    fn write(&self, path: &str, folder: &str, machine: u16) -> Result<()> {
        let name = base_name(path);
        let place = join(folder, name);
        let route =
            |path: &str| origin::at(&relative(&place, &format!("../{}/{path}", self.runtime)));
        // The last object that has a library's name must lie beside its data, as this stub does.
        let last = Some(join(parent(path), &unversioned(name)))
            .filter(|last| last != path && self.libraries.contains(last));
        let needed = [name.to_owned()].into_iter();
        let forwarder = Stub {
            machine,
            soname: name.to_owned(),
            needed: needed.chain(last.as_deref().map(route)).collect(),
            ..Stub::default()
        };
        let bytes = forwarder.to_filter_bytes(&route(path))?;
        write_output(self.out.join(&place), bytes)
    }
}

pub fn run(mut request: Request) -> Result<()> {
    let lock = Lock::require(&request.lock)?;
    let cpu = (Arch::named(&request.arch).cpu).context("the arch can have no runtime")?;
    if let Some((path, folder)) = request.nested.take().filter(|(_, folder)| folder.is_dir()) {
        for entry in fs_err::read_dir(folder)? {
            let name = entry?.file_name();
            (request.libraries).insert(join(&path, &name.to_string_lossy()));
        }
    }
    // Only the host's own glibc suits its loader.
    (request.libraries).retain(|path| {
        layout::is_library_name(base_name(path)) && !is_glibc_library(base_name(path))
    });
    let asked_for = request.asked_for(&lock)?;
    let names = request.libraries.iter().map(|path| base_name(path));
    let sonames = BTreeMap::from_iter(names.map(|name| (unversioned(name), name)));
    for path in &request.libraries {
        let name = base_name(path);
        let folder = if sdk::device().is_own_library(name) || asked_for.contains(stem(name)) {
            String::new()
        } else {
            join(GENERAL, sonames.get(name).unwrap_or(&name))
        };
        request.write(path, &folder, cpu.machine())?;
    }
    let variable = match lock.manifest.as_ref().and_then(Manifest::sdk) {
        Some(_) => sdk::folder_layout(&lock).root_variable.as_deref(),
        None => Some(sdk::device().root_variable.as_str()),
    };
    write_output(
        request.out.join(ROOT_VARIABLE),
        variable.unwrap_or_default(),
    )
}
