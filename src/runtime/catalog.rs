//! One arch of a scanned lock, indexed by what a bundle asks of it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::host::Host;
use super::layout;
use super::scan::FIRST_SCAN;
use crate::gpu;
use crate::model::contents::{Library, stem};
use crate::model::manifest::targets::{Runtime, is_plain_name};
use crate::model::{Artifact, Contents, Lock, Manifest, Rules};
use crate::path::{base_name, below, lineage, parent};

/// A file or folder of a package, after its prefix is stripped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PackagePath<'a> {
    pub package: &'a str,
    pub path: &'a str,
}

/// The packages that have an equal claim to a library's name.
#[derive(Debug)]
pub struct Provider<'a> {
    pub library: &'a Library,
    pub sources: Vec<PackagePath<'a>>,
}

pub struct Catalog<'a> {
    pub rules: &'a Rules,
    /// The manifest's `[runtime]`.
    pub settings: Runtime,
    /// The chosen GPU targets; empty means all.
    pub gpus: &'a [String],
    /// The scan is the first release's, which listed neither programs nor GPU targets.
    pub has_first_scan: bool,
    pub packages: BTreeMap<&'a str, (&'a Artifact, &'a Contents)>,
    /// The roots, and what the meta-packages among them stand for.
    pub wanted: BTreeSet<&'a str>,
    /// By soname, without the host's libraries and the plugins that are part of data folders.
    pub libraries: BTreeMap<&'a str, Provider<'a>>,
    /// Names that are not sonames, each with the name it stands for.
    links: BTreeMap<&'a str, &'a str>,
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
            has_first_scan: lock.scan <= FIRST_SCAN,
            rules,
            packages,
            wanted: BTreeSet::new(),
            libraries: BTreeMap::new(),
            links: BTreeMap::new(),
        };
        let roots = catalog
            .packages
            .values()
            .filter(|(package, _)| package.root);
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
        catalog.index_libraries(&Host::of(&catalog.settings));
        Some(catalog)
    }

    /// `start`, and the dependencies of every package reached for which `is_followed` holds.
    pub(super) fn follow_depends(
        &self,
        start: BTreeSet<&'a str>,
        is_followed: impl Fn(&Artifact, &Contents) -> bool,
    ) -> BTreeSet<&'a str> {
        let (mut pending, mut reached) = (Vec::from_iter(start), BTreeSet::new());
        while let Some(name) = pending.pop() {
            if let Some((package, contents)) = self.packages.get(name)
                && reached.insert(name)
                && is_followed(package, contents)
            {
                pending.extend(package.depends.iter().map(String::as_str));
            }
        }
        reached
    }

    fn index_libraries(&mut self, host: &Host) {
        let mut offers: BTreeMap<&str, Vec<(PackagePath, &Library)>> = BTreeMap::new();
        for (&package, &(_, contents)) in &self.packages {
            self.links.extend(
                contents
                    .links
                    .iter()
                    .map(|(name, to)| (name.as_str(), to.as_str())),
            );
            for library in &contents.libraries {
                let soname = library.soname.as_str();
                if let Some(source) = self.source(package, &library.path)
                    && is_plain_name(soname)
                    && !host.supplies(soname)
                    && !layout::is_link_stub(source.path)
                    && layout::data_root(self.rules, source.path).is_none()
                {
                    self.links.insert(base_name(&library.path), soname);
                    offers.entry(soname).or_default().push((source, library));
                }
            }
        }
        for (soname, mut offers) in offers {
            let rank = |(source, library): &(PackagePath, &Library)| {
                let hidden = !layout::is_library_folder(parent(source.path));
                (hidden, self.rank(source.package, &library.path))
            };
            offers.sort_by_key(|offer| (rank(offer), offer.0.package, offer.0.path.len()));
            let (best, library) = (rank(&offers[0]), offers[0].1);
            offers.retain(|offer| rank(offer) == best);
            offers.dedup_by_key(|offer| offer.0.package);
            let sources = offers.into_iter().map(|offer| offer.0).collect();
            self.libraries.insert(soname, Provider { library, sources });
        }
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

    /// The soname that a soname, a file's name, a link's name or an unversioned name leads to.
    pub fn resolve(&self, name: &str) -> Option<&'a str> {
        let chain = std::iter::successors(Some(name), |name| self.links.get(name).copied());
        let linked = chain.take(self.links.len() + 1).find_map(|name| {
            self.libraries
                .get_key_value(name)
                .map(|(soname, _)| *soname)
        });
        linked.or_else(|| self.newest(name.strip_suffix(".so")?))
    }

    /// The sonames whose stem is `pattern`, or starts with what precedes its `*`.
    pub fn with_stem(&self, pattern: &str) -> Vec<&'a str> {
        let start = pattern.trim_end_matches('*');
        let from = (Bound::Included(start), Bound::Unbounded);
        let sonames = self
            .libraries
            .range::<str, _>(from)
            .map(|(soname, _)| *soname);
        sonames
            .take_while(|soname| soname.starts_with(start))
            .filter(|soname| pattern != start || stem(soname) == start)
            .collect()
    }

    fn newest(&self, stem: &str) -> Option<&'a str> {
        let version = |soname: &&str| -> Vec<u64> {
            soname[stem.len()..]
                .split('.')
                .filter_map(|part| part.parse().ok())
                .collect()
        };
        self.with_stem(stem).into_iter().max_by_key(version)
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
            .filter_map(|(library, _)| self.resolve(&library.soname));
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
                .any(|library| library.soname == "libc.so.6")
    }

    /// The libraries that a program may link against.
    pub fn linkable(&self) -> BTreeSet<&'a str> {
        let public = self.libraries.iter().filter(|(soname, provider)| {
            layout::is_library_folder(parent(provider.sources[0].path))
                && !self.is_c_library_module(soname)
        });
        let mut sonames: BTreeSet<&str> = public.map(|(soname, _)| *soname).collect();
        // One from a subfolder must not make the short name of another ambiguous.
        let stems: BTreeSet<&str> = sonames.iter().map(|soname| stem(soname)).collect();
        let own = self
            .wanted
            .iter()
            .flat_map(|package| self.own_libraries(package));
        sonames.extend(own.filter(|soname| !stems.contains(stem(soname))));
        sonames
    }
}
