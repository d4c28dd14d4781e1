//! One arch of a scanned lock, indexed by what a bundle asks of it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::host::{Host, is_toolchain_package};
use super::layout;
use crate::model::contents::{Library, stem};
use crate::model::manifest::targets::is_plain_name;
use crate::model::{Artifact, Contents, Lock, Rules};
use crate::path::{base_name, below, parent};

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
    pub fn new(lock: &'a Lock, arch: &str, host: &Host, rules: &'a Rules) -> Option<Self> {
        let packages = lock.suppliers().filter(|package| package.arch == arch);
        let packages = packages
            .map(|package| Some((package.name.as_str(), (package, package.contents.as_ref()?))))
            .collect::<Option<_>>()?;
        let mut catalog = Self {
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
        catalog.index_libraries(host);
        Some(catalog)
    }

    /// `start`, and the dependencies of every package reached for which `is_followed` holds.
    fn follow_depends(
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
        Some(PackagePath { package, path })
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

    /// The packages whose headers make up the hub's `:headers`.
    pub fn header_packages(&self) -> BTreeSet<&'a str> {
        let has_headers = |package: &Artifact, contents: &Contents| {
            let mut folders = contents
                .headers
                .iter()
                .filter_map(|folder| below(&package.strip_prefix, folder));
            !is_toolchain_package(&package.name) && folders.any(layout::is_public_include)
        };
        let mut reached = self.follow_depends(self.wanted.clone(), has_headers);
        reached.retain(|name| has_headers(self.packages[name].0, self.packages[name].1));
        reached
    }
}
