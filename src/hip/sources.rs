//! Which packages to download for the compiler, and which libraries to take from them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::driver::{LINKER_WRAPPER, PACKAGERS};
use crate::graph;
use crate::model::Artifact;
use crate::model::contents::{Library, stem};
use crate::path::{base_name, parent};
use crate::runtime::{Suppliers, layout};

/// The driver, and the programs that it starts.
pub const PROGRAMS: [&str; 4] = ["clang", "clang-offload-bundler", "lld", "llvm-objcopy"];
/// What only clang's newer offload driver starts. A compiler may lack these.
pub const NEW_DRIVERS_PROGRAMS: [&str; 4] = ["ld.lld", LINKER_WRAPPER, PACKAGERS[0], PACKAGERS[1]];

/// The folder of the repository that holds the packages until the compiler is out of them.
pub const DOWNLOADS: &str = ".accel";

/// The list holds nothing else of the lock, so that no other change fetches the compiler again.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CompilerSources {
    pub sources: Vec<PackageToCut>,
    #[serde(skip)]
    pub packages: Vec<String>,
    /// The libraries that the compiler needs and no package has.
    #[serde(skip)]
    pub missing: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackageToCut {
    pub urls: Vec<String>,
    pub sha256: String,
    /// Where the repository rule puts the download.
    pub archive: String,
    /// Whether to look in it for the compiler's programs, headers and bitcode.
    pub is_part: bool,
    /// The libraries to take, each as the name that it is needed under, and its path.
    pub libraries: BTreeSet<(String, String)>,
}

/// Whether a folder is the top of an LLVM installation: `lib/llvm`, or Debian's `lib/llvm-22`.
pub fn is_llvm(folder: &str) -> bool {
    base_name(folder).split('-').next() == Some("llvm")
}

/// Which of those programs a path is. AMD's `clang` is a link to `clang-22`, which is the program.
pub fn program_at(path: &str) -> Option<&'static str> {
    let folder = parent(path);
    let name = base_name(path).trim_end_matches(|c: char| c.is_ascii_digit());
    let name = name.strip_suffix('-').unwrap_or(name);
    let found = (PROGRAMS.into_iter().chain(NEW_DRIVERS_PROGRAMS)).find(|program| *program == name);
    found.filter(|_| base_name(folder) == "bin" && is_llvm(parent(folder)))
}

/// Whether a library is the dynamic loader, which every program needs without saying so.
pub fn is_loader(name: &str) -> bool {
    stem(name).starts_with("ld-linux")
}

/// Of libraries with one name, the compiler's own wins, else a vendor's under `/opt`, else one in a folder of libraries.
fn libraries<'a>(packages: &[&'a Artifact]) -> Suppliers<'a> {
    let is_part =
        |name: &str| (packages.iter()).any(|package| package.compiler && package.name == name);
    let scanned =
        (packages.iter()).filter_map(|package| Some((&*package.name, package.contents.as_ref()?)));
    let arch = packages.first().map_or("", |package| &package.arch);
    Suppliers::new(arch, scanned, |package, Library { path, .. }| {
        let is_hidden = !layout::is_library_folder(parent(path));
        Some((
            path,
            (!is_part(package), !path.starts_with("opt/"), is_hidden),
        ))
    })
}

impl CompilerSources {
    /// Takes the scanned packages of one arch.
    pub fn new(packages: &[&Artifact]) -> Self {
        let offered = libraries(packages);
        let mut taken: BTreeMap<&str, BTreeSet<(String, String)>> = BTreeMap::new();
        let mut pending: Vec<&str> = (offered.keys().copied())
            .filter(|name| is_loader(name))
            .collect();
        for part in packages.iter().filter(|package| package.compiler) {
            taken.entry(&part.name).or_default();
            let programs = part.contents.iter().flat_map(|found| &found.programs);
            let programs = programs.filter(|program| program_at(&program.path).is_some());
            pending.extend(
                programs
                    .flat_map(|program| &program.needed)
                    .map(String::as_str),
            );
        }
        // A name that no package has is the host's, or a finding of the check that follows the cut.
        let needs = |name: &&str| {
            (offered.library(name).into_iter())
                .flat_map(|library| library.needed.iter().map(String::as_str))
        };
        let mut missing = BTreeSet::new();
        for name in graph::closure(pending, needs) {
            let Some(soname) = offered.resolve(name) else {
                missing.insert(name.to_owned());
                continue;
            };
            for source in &offered[soname].sources {
                let of_package = taken.entry(source.package).or_default();
                of_package.insert((name.to_owned(), source.path.to_owned()));
            }
        }
        let names = taken.keys().map(|name| (*name).to_owned()).collect();
        let sources = packages.iter().filter_map(|package| {
            Some(PackageToCut {
                urls: package.urls.clone(),
                sha256: package.sha256.clone(),
                archive: format!("{DOWNLOADS}/{}.deb", package.name),
                is_part: package.compiler,
                libraries: taken.remove(package.name.as_str())?,
            })
        });
        Self {
            sources: sources.collect(),
            packages: names,
            missing,
        }
    }
}
