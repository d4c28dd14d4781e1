//! What the folder takes from each artifact: all of the SDK's own, and of the others what those include, load and read.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::GLIBC;
use super::places::Places;
use crate::gpu::{self, Gfx};
use crate::graph;
use crate::model::contents::stem;
use crate::model::{Artifact, Contents, Kind, Lock};
use crate::path::{below, join, lineage, parent};
use crate::report::with_hint;
use crate::runtime::host::{Host, is_system_library, is_toolchain_package};
use crate::runtime::{Part, Plan, Suppliers, layout};

/// How the names start of glibc's libraries that no program links.
const GLIBC_MODULES: [&str; 4] = ["libnss_", "libthread_db", "libc_malloc", "libBroken"];

pub struct Taken<'a> {
    pub artifact: &'a Artifact,
    pub contents: &'a Contents,
    /// Every file that has a place is taken.
    is_whole: bool,
    /// Files and folders of the archive that are taken in any case, each with its place.
    singles: BTreeMap<String, String>,
}

impl Taken<'_> {
    /// The place of a path of the archive, if it is taken.
    pub fn place(&self, places: &Places, gpus: &[Gfx], path: &str) -> Option<String> {
        let single =
            lineage(path).find_map(|from| Some(join(self.singles.get(from)?, below(from, path)?)));
        let usual = || (places.of(&self.artifact.strip_prefix, path)).filter(|_| self.is_whole);
        single.or_else(usual).filter(|at| gpu::keeps(gpus, at))
    }

    /// Whether the artifact is built to lie in a folder of its own, and not in `/usr`.
    pub fn has_vendors_layout(&self) -> bool {
        self.artifact.kind != Kind::Deb || !matches!(&*self.artifact.strip_prefix, "" | "usr")
    }
}

/// The roots, and the packages of the libraries that the roots' links name.
fn asked_for<'a>(plan: &Plan<'a>) -> BTreeSet<&'a str> {
    let catalog = &plan.catalog;
    let links = (catalog.wanted.iter()).flat_map(|root| catalog.packages[root].1.links.values());
    let linked = links.filter_map(|name| catalog.libraries.package(name));
    catalog.wanted.iter().copied().chain(linked).collect()
}

/// The names that the whole artifacts' files link or are known to open, and so on from those.
fn needed_names<'a>(
    all: &BTreeMap<&'a str, Taken<'a>>,
    offered: &Suppliers<'a>,
    plan: &Plan<'a>,
    places: &Places,
) -> BTreeSet<&'a str> {
    let catalog = &plan.catalog;
    let opened = |soname: &str| -> Vec<&'a str> {
        (catalog.rules.opened_by(soname))
            .flat_map(|(pattern, _)| catalog.libraries.matching(pattern))
            .collect()
    };
    let included = catalog.settings.include.iter();
    let mut start: Vec<&str> = included
        .filter_map(|name| (offered.resolve(name)).or(offered.resolve(&format!("{name}.so"))))
        .collect();
    for taken in all.values().filter(|taken| taken.is_whole) {
        let is_placed = |path: &str| taken.place(places, catalog.gpus, path).is_some();
        for library in (taken.contents.libraries.iter()).filter(|it| is_placed(&it.path)) {
            start.extend(library.needed.iter().map(String::as_str));
            start.extend(opened(&library.soname));
        }
        let programs = taken.contents.programs.iter();
        let programs = programs.filter(|program| is_placed(&program.path));
        start.extend(programs.flat_map(|program| program.needed.iter().map(String::as_str)));
        start.extend(taken.contents.links.values().map(String::as_str));
    }
    let host = Host::of(&catalog.settings);
    start.retain(|name| !host.supplies(name));
    graph::closure(start, |name| {
        let linked = (offered.library(name).into_iter()).flat_map(|library| &library.needed);
        let next = linked.map(String::as_str).chain(opened(name));
        Vec::from_iter(next.filter(|name| !host.supplies(name)))
    })
}

pub fn choose<'a>(
    lock: &'a Lock,
    arch: &str,
    plan: &Plan<'a>,
    places: &Places,
) -> Result<Vec<Taken<'a>>> {
    let (catalog, asked) = (&plan.catalog, asked_for(plan));
    let (mut all, with_headers) = (BTreeMap::new(), catalog.header_packages());
    for artifact in lock.artifacts.iter().filter(|it| it.arch == arch) {
        let (name, Some(contents)) = (artifact.name.as_str(), &artifact.contents) else {
            continue;
        };
        let mut taken = Taken {
            artifact,
            contents,
            is_whole: false,
            singles: BTreeMap::new(),
        };
        let is_own = (taken.has_vendors_layout() || places.is_own_package(name))
            && !places.is_only_taken_as_root(name)
            && !catalog.rules.is_only_for_tests(contents);
        let is_the_hosts = is_toolchain_package(name)
            || (!taken.has_vendors_layout()
                && (contents.libraries.iter()).any(|it| is_system_library(&it.soname)));
        taken.is_whole = (is_own || artifact.compiler || asked.contains(name)) && !is_the_hosts;
        if !taken.is_whole && with_headers.contains(name) {
            let public = contents
                .headers
                .iter()
                .filter(|it| layout::is_public_include(it));
            let placed =
                public.filter_map(|it| Some((it.clone(), places.of(&artifact.strip_prefix, it)?)));
            taken.singles.extend(placed);
        }
        all.insert(name, taken);
    }
    ensure!(
        all.values().any(|taken| taken.is_whole),
        with_hint(
            format!("the lock has no package for {arch} that an SDK folder would hold"),
            "add one to `packages` in the manifest; the C and C++ libraries stay the host's",
        )
    );

    let scanned = all.iter().map(|(name, taken)| (*name, taken.contents));
    let offered = Suppliers::new(arch, scanned, |package, library| {
        let (taken, path) = (&all[package], library.path.as_str());
        let is_placed = taken.place(places, catalog.gpus, path).is_some();
        let is_hidden = !layout::is_library_folder(parent(path));
        let rank = (!is_placed, is_hidden, catalog.rank(package, path));
        (!layout::is_special_build(path)).then_some((path, rank))
    });
    let needed = needed_names(&all, &offered, plan, places);
    let needed = needed.into_iter().filter_map(|name| offered.resolve(name));
    let mut singles = BTreeMap::from_iter(needed.map(|name| (name, places.of_dependency(name))));
    for soname in offered.keys().filter(|soname| is_system_library(soname)) {
        if !(GLIBC_MODULES.iter()).any(|start| stem(soname).starts_with(start)) {
            singles.entry(soname).or_insert_with(|| join(GLIBC, soname));
        }
    }
    for (soname, place) in singles {
        // Files that tie all get the one place, where they must prove equal.
        for source in &offered[soname].sources {
            if let Some(taken) = all.get_mut(source.package)
                && taken.place(places, catalog.gpus, source.path).is_none()
            {
                taken.singles.insert(source.path.to_owned(), place.clone());
            }
        }
    }

    let in_runtime = plan.closure(plan.roots()?, &BTreeSet::new());
    for (_, part) in plan.parts().filter(|(key, _)| in_runtime.contains(*key)) {
        let Part::Data { path, sources, .. } = part else {
            continue;
        };
        for source in sources {
            if let Some(taken) = all.get_mut(source.package).filter(|taken| !taken.is_whole) {
                let from = join(&taken.artifact.strip_prefix, source.path);
                taken.singles.insert(from, (*path).to_owned());
            }
        }
    }
    let used = all.into_values();
    Ok(Vec::from_iter(
        used.filter(|it| it.is_whole || !it.singles.is_empty()),
    ))
}
