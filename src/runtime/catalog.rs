//! One arch of a scanned lock, indexed by what a runtime asks of it.

use std::collections::{BTreeMap, BTreeSet};

use super::host::Host;
use super::layout;
use super::suppliers::{PackagePath, Suppliers};
use crate::gpu;
use crate::gpu::Gfx;
use crate::graph;
use crate::model::contents::stem;
use crate::model::manifest::targets::Runtime;
use crate::model::{Artifact, Contents, Lock, Manifest, Rules};
use crate::path::{below, lineage, parent};

pub struct Catalog<'a> {
    pub rules: &'a Rules,
    /// The manifest's `[runtime]`.
    pub settings: Runtime,
    /// The chosen GPU targets; empty means all.
    pub gpus: &'a [Gfx],
    /// Old locks: the scan is the first release's, which listed neither programs nor GPU targets.
    pub has_first_scan: bool,
    pub packages: BTreeMap<&'a str, (&'a Artifact, &'a Contents)>,
    /// The roots, and what the meta-packages among them stand for.
    pub wanted: BTreeSet<&'a str>,
    /// Without the host's libraries and the plugins that are part of data folders.
    pub libraries: Suppliers<'a>,
}

impl<'a> Catalog<'a> {
    /// `None` if a package has not been scanned.
    pub fn new(lock: &'a Lock, arch: &str, rules: &'a Rules) -> Option<Self> {
        let packages = lock.suppliers().filter(|package| package.arch == arch);
        let packages = packages
            .map(|package| Some((package.name.as_str(), (package, package.contents.as_ref()?))))
            .collect::<Option<_>>()?;
        let mut catalog = Self {
            settings: lock
                .manifest
                .as_ref()
                .map(|manifest| manifest.runtime.clone())
                .unwrap_or_default(),
            gpus: lock.manifest.as_ref().map_or(&[], Manifest::gpu_targets),
            has_first_scan: lock.scan <= 1,
            rules,
            packages,
            wanted: BTreeSet::new(),
            libraries: Suppliers::default(),
        };
        let roots = catalog
            .packages
            .values()
            .filter(|(package, _)| package.is_root());
        let roots = roots.map(|(package, _)| package.name.as_str()).collect();
        catalog.wanted = catalog.follow_depends(roots, |_, contents| contents.meta);
        if lock
            .manifest
            .as_ref()
            .is_some_and(Manifest::asks_for_simulator)
        {
            let packages = &catalog.packages;
            (catalog.wanted).retain(|name| !rules.is_only_for_tests(packages[name].1));
        }
        catalog.libraries = catalog.index_libraries(arch);
        Some(catalog)
    }

    /// `start`, and the dependencies of every package reached for which `is_followed` holds.
    pub(super) fn follow_depends(
        &self,
        start: BTreeSet<&'a str>,
        is_followed: impl Fn(&Artifact, &Contents) -> bool,
    ) -> BTreeSet<&'a str> {
        let mut reached = graph::closure(start, |name| {
            let followed = (self.packages.get(name))
                .filter(|(package, contents)| is_followed(package, contents));
            (followed.into_iter())
                .flat_map(|(package, _)| package.depends.iter().map(String::as_str))
        });
        reached.retain(|name| self.packages.contains_key(name));
        reached
    }

    fn index_libraries(&self, arch: &str) -> Suppliers<'a> {
        let host = Host::of(&self.settings);
        let packages = (self.packages.iter()).map(|(package, (_, contents))| (*package, *contents));
        Suppliers::new(arch, packages, |package, library| {
            let path = self.source(package, &library.path)?.path;
            let is_hidden = !layout::is_library_folder(parent(path));
            let is_offered =
                !host.supplies(&library.soname) && layout::data_root(self.rules, path).is_none();
            is_offered.then(|| (path, (is_hidden, self.rank(package, &library.path))))
        })
    }

    /// Lower wins a name that two packages offer: a root, then a vendor's copy under `/opt`.
    pub fn rank(&self, package: &str, archive_path: &str) -> (bool, bool) {
        (
            !self.wanted.contains(package),
            !archive_path.starts_with("opt/"),
        )
    }

    /// Where a path of the archive is in the package's repository, if it is unpacked at all.
    pub fn source(&self, package: &'a str, archive_path: &'a str) -> Option<PackagePath<'a>> {
        let path = below(&self.packages.get(package)?.0.strip_prefix, archive_path)?;
        gpu::keeps(self.gpus, path).then_some(PackagePath { package, path })
    }

    /// The sonames of the libraries that a package is there for: those in its library folders, and
    /// those below them that have a version, as in `lib/openblas-pthread/`. Other files below them are
    /// plugins, which count only if the package has nothing else.
    pub fn own_libraries(&self, package: &'a str) -> Vec<&'a str> {
        let contents = self.packages[package].1;
        let placed = contents
            .libraries
            .iter()
            .filter_map(|library| Some((library, self.source(package, &library.path)?.path)));
        let (public, mut others): (Vec<_>, Vec<_>) =
            placed.partition(|(_, path)| layout::is_library_folder(parent(path)));
        others.retain(|(library, path)| {
            let is_versioned = library.soname.contains(".so.")
                && lineage(parent(path)).any(layout::is_library_folder);
            library.soname.starts_with("lib")
                && !layout::is_special_build(path)
                && (is_versioned || public.is_empty())
        });
        let sonames = public
            .iter()
            .chain(&others)
            .filter_map(|(library, _)| self.libraries.resolve(&library.soname));
        sonames
            .filter(|soname| !self.is_c_library_module(soname))
            .collect()
    }

    /// The roots whose `strip_prefix` leaves out all that the scan found in them.
    pub fn roots_outside_their_prefix(&self) -> impl Iterator<Item = (&'a Artifact, &'a Contents)> {
        let roots = self.wanted.iter().map(|name| self.packages[name]);
        roots.filter(|(root, contents)| contents.is_all_outside(&root.strip_prefix))
    }

    /// Whether a library is one of glibc's own modules, which work only with that very glibc.
    pub fn is_c_library_module(&self, soname: &str) -> bool {
        let contents = self.packages[self.libraries[soname].sources[0].package].1;
        !super::host::is_system_library(soname)
            && contents
                .libraries
                .iter()
                .any(|library| *library.soname == "libc.so.6")
    }

    /// The libraries that a program may link against.
    pub fn linkable(&self) -> BTreeSet<&'a str> {
        let public = self.libraries.iter().filter(|(soname, provider)| {
            layout::is_library_folder(parent(provider.sources[0].path))
                && !self.is_c_library_module(soname)
        });
        let mut sonames: BTreeSet<&str> = public.map(|(soname, _)| *soname).collect();
        // A library from a subfolder must not make the short name of another ambiguous.
        let stems: BTreeSet<&str> = sonames.iter().map(|soname| stem(soname)).collect();
        let own = self
            .wanted
            .iter()
            .flat_map(|package| self.own_libraries(package));
        sonames.extend(own.filter(|soname| !stems.contains(stem(soname))));
        sonames
    }
}
