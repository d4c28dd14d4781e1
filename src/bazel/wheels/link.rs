//! Makes the native files of installed wheels load from a runtime.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use crate::archive::names::relative;
use crate::bazel::native::{self, Native};
use crate::elf::{Edits, origin};
use crate::model::Lock;
use crate::model::contents::stem;
use crate::path::{base_name, join, parent};
use crate::runtime::host::Host;
use crate::runtime::layout;
use crate::wheel::install::record;
use crate::{file, gpu, report, sdk};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Runtime {
    /// The wheels' folder and a library folder of the runtime, below one root. There is a pair for
    /// runfiles and one for Bazel's output tree, since the runfiles may hold only a link to the wheels' folder.
    routes: Vec<(String, String)>,
    /// Where the action finds the folder of the libraries that a bundle has added from the lock,
    /// and the routes to it. It does not exist if there are none.
    nested: Option<(PathBuf, Vec<(String, String)>)>,
    /// The hub's lock, which says which GPUs to keep code for.
    lock: PathBuf,
    /// The paths of the runtime's libraries.
    libraries: Vec<String>,
}

/// By a library's name, the folders of the installed wheels that have it.
type Homes<'a> = BTreeMap<&'a str, Vec<&'a str>>;

impl Runtime {
    /// A warning, if the file is one of the vendor's libraries that the runtime has too.
    fn second_copy(&self, path: &str) -> Option<String> {
        // auditwheel adds a hash to the name of a library that it copies in.
        let name = stem(base_name(path));
        let is_hash = |end: &str| end.len() == 8 && end.bytes().all(|c| c.is_ascii_hexdigit());
        let hashed = name.rsplit_once('-').filter(|(_, end)| is_hash(end));
        let name = hashed.map_or(name, |(name, _)| name);
        let is_same = |library: &&String| stem(base_name(library)) == name;
        let ours = self.libraries.iter().filter(is_same).max()?;
        sdk::device().is_own_library(name).then(|| {
            format!(
                "{path} is a second copy of the runtime's {ours}. Code that opens it by its path, \
                 or needs it by a name that the runtime lacks, puts both in one process. \
                 Use a build of the wheel without it, or take `runtime` off this one"
            )
        })
    }
}

/// Edits every library and program under `folder` in place, and brings each RECORD up to date.
pub fn link(folder: &Path, runtime: &Runtime) -> Result<()> {
    let manifest = Lock::require(&runtime.lock)?.manifest.unwrap_or_default();
    let files = file::files_under(folder, file::BrokenLinks::Refuse)?.into_iter();
    let files =
        Vec::from_iter(files.map(|(path, file)| (path.to_string_lossy().into_owned(), file)));
    let host = Host::of(&manifest.runtime);
    let nested = runtime.nested.iter().filter(|(folder, _)| folder.is_dir());
    let mut routes = runtime.routes.clone();
    routes.extend(nested.flat_map(|(_, routes)| routes.clone()));
    let mut homes = Homes::new();
    for (path, _) in &files {
        let name = base_name(path);
        if layout::is_library_name(name) && !layout::is_link_stub(path) && !host.supplies(name) {
            homes.entry(name).or_default().push(parent(path));
        }
    }
    let (mut edited, mut records) = (BTreeMap::new(), Vec::new());
    for (path, file) in &files {
        if path.ends_with(".dist-info/RECORD") {
            records.push(file);
        }
        let Some(native) = native::read(file)? else {
            continue;
        };
        runtime.second_copy(path).into_iter().for_each(report::warn);
        let edits = Edits {
            set_rpath: Some(new_search_path(path, &native, &routes, &homes)),
            ..Edits::default()
        };
        gpu::patch(file, file, &edits, manifest.prune_to())?
            .iter()
            .for_each(report::warn);
        edited.insert(path.clone(), record::measure(File::open(file)?)?);
    }
    for path in records {
        file::replace(
            path,
            record::with_rows_replaced(&crate::text::read(path)?, &edited).as_bytes(),
        )?;
    }
    Ok(())
}

/// The runtime comes first, so that all wheels share its copy of a library. Of the old entries,
/// only those stay that lead to a place among the installed wheels. Last comes the folder of each
/// library that the file needs from there and expects to be loaded already, as a plugin does.
fn new_search_path(
    path: &str,
    native: &Native,
    routes: &[(String, String)],
    homes: &Homes,
) -> String {
    let mut own = native.entries_inside(path);
    for name in &native.needed {
        if let Some([home]) = homes.get(name.as_str()).map(Vec::as_slice)
            && own.iter().all(|(_, folder)| folder != home)
        {
            own.push((origin::at(&relative(path, home)), (*home).to_owned()));
        }
    }
    let to_runtime = routes
        .iter()
        .map(|(own, runtime)| origin::at(&relative(&join(own, path), runtime)));
    let mut entries = Vec::from_iter(to_runtime.chain(own.into_iter().map(|(entry, _)| entry)));
    entries.dedup();
    entries.join(":")
}
