//! Which package supplies a library's name.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::{Bound, Deref};

use super::layout;
use crate::elf::Cpu;
use crate::model::contents::{Library, Variant, stem, unversioned};
use crate::model::manifest::targets::is_plain_name;
use crate::model::rules::StemPattern;
use crate::model::{Arch, Contents};
use crate::path::{base_name, parent};

/// A file or folder of a package, after its prefix is stripped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PackagePath<'a> {
    pub package: &'a str,
    pub path: &'a str,
}

/// The files that have an equal claim to a library's name, and so must be equal.
#[derive(Debug)]
pub struct Provider<'a> {
    pub library: &'a Library,
    pub sources: Vec<PackagePath<'a>>,
}

/// The numbers after `.so` in a name.
fn version(name: &str) -> Vec<u64> {
    let parts = name[stem(name).len()..].split('.');
    parts.filter_map(|part| part.parse().ok()).collect()
}

/// Lower is better among a package's files with one soname: its own links decide, then the CPU, then the folder.
fn unfitness(library: &Library, cpu: Option<Cpu>) -> [bool; 4] {
    let Some(Variant { cpu: own, named_in }) = &library.variant else {
        return [false; 4];
    };
    [
        named_in.is_none(),
        cpu.is_some_and(|cpu| cpu.name() != own),
        !layout::is_library_folder(named_in.as_deref().unwrap_or(parent(&library.path))),
        layout::is_special_build(&library.path),
    ]
}

/// Old locks: the scan has no links, so the lowest of these wins. Within a folder, that is the file that `ldconfig` would link.
fn guess(path: &str, soname: &str) -> impl Ord + use<> {
    let name = base_name(path);
    let is_backup = !layout::is_loadable_name(name);
    (
        is_backup,
        parent(path).len(),
        name != soname,
        Reverse(version(name)),
    )
}

/// Some packages' libraries, by soname.
#[derive(Default)]
pub struct Suppliers<'a> {
    by_soname: BTreeMap<&'a str, Provider<'a>>,
    /// Names that are not sonames, each with the name it stands for.
    links: BTreeMap<&'a str, &'a str>,
}

impl<'a> Deref for Suppliers<'a> {
    type Target = BTreeMap<&'a str, Provider<'a>>;

    fn deref(&self) -> &Self::Target {
        &self.by_soname
    }
}

impl<'a> Suppliers<'a> {
    /// `offer` gives the path and the rank of each library that counts. Of a package's files with one
    /// soname, only the best for `arch` are ranked. The lowest rank wins a name.
    pub fn new<Rank: Ord + Copy>(
        arch: &str,
        packages: impl IntoIterator<Item = (&'a str, &'a Contents)>,
        offer: impl Fn(&'a str, &'a Library) -> Option<(&'a str, Rank)>,
    ) -> Self {
        let (mut all, cpu) = (Self::default(), Arch::named(arch).cpu);
        let mut offers: BTreeMap<&str, Vec<(Rank, PackagePath, &Library)>> = BTreeMap::new();
        for (package, contents) in packages {
            let links = contents.links.iter();
            (all.links).extend(links.map(|(name, to)| (name.as_str(), to.as_str())));
            for library in &contents.libraries {
                let soname = library.soname.as_str();
                if let Some((path, rank)) = offer(package, library)
                    && is_plain_name(soname)
                    && !layout::is_link_stub(path)
                {
                    all.links.insert(base_name(&library.path), soname);
                    let source = PackagePath { package, path };
                    offers
                        .entry(soname)
                        .or_default()
                        .push((rank, source, library));
                }
            }
        }
        for (soname, mut offers) in offers {
            let mut fittest = BTreeMap::new();
            for (_, source, library) in &offers {
                let known = fittest
                    .entry(source.package)
                    .or_insert(unfitness(library, cpu));
                *known = unfitness(library, cpu).min(*known);
            }
            offers
                .retain(|(_, source, library)| unfitness(library, cpu) == fittest[source.package]);
            offers.sort_by_cached_key(|(rank, source, _)| {
                (*rank, source.package, guess(source.path, soname))
            });
            let (best, _, library) = offers[0];
            offers.retain(|offer| offer.0 == best);
            offers.dedup_by(|later, first| {
                later.1.package == first.1.package && later.2.variant.is_none()
            });
            let sources = offers.into_iter().map(|offer| offer.1).collect();
            all.by_soname.insert(soname, Provider { library, sources });
        }
        all
    }

    /// All the libraries of one package, wherever they lie.
    pub fn in_package(package: &'a str, contents: &'a Contents) -> Self {
        Self::new("", [(package, contents)], |_, library| {
            Some((&library.path, ()))
        })
    }

    /// The soname that a soname, a file's name, a link's name or an unversioned name leads to.
    pub fn resolve(&self, name: &str) -> Option<&'a str> {
        let chain = std::iter::successors(Some(name), |name| self.links.get(name).copied());
        let mut chain = chain.take(self.links.len() + 1);
        let linked = chain.find_map(|name| Some(*self.get_key_value(name)?.0));
        linked.or_else(|| self.newest(name.strip_suffix(".so")?))
    }

    pub fn library(&self, name: &str) -> Option<&'a Library> {
        Some(self[self.resolve(name)?].library)
    }

    /// The package that supplies a name.
    pub fn package(&self, name: &str) -> Option<&'a str> {
        Some(self[self.resolve(name)?].sources[0].package)
    }

    /// Every name that [`Self::resolve`] knows, with its library.
    pub fn names(&self) -> BTreeMap<String, &'a Library> {
        let exact = self
            .keys()
            .chain(self.links.keys())
            .map(|name| name.to_string());
        let names = exact.chain(self.keys().map(|soname| unversioned(soname)));
        names
            .filter_map(|name| self.library(&name).map(|library| (name, library)))
            .collect()
    }

    pub fn matching(&self, pattern: &StemPattern) -> Vec<&'a str> {
        let start = pattern.prefix().unwrap_or(pattern);
        let from = (Bound::Included(start), Bound::Unbounded);
        let sonames = self.range::<str, _>(from).map(|(soname, _)| *soname);
        sonames
            .take_while(|soname| soname.starts_with(start))
            .filter(|soname| pattern.matches(soname))
            .collect()
    }

    pub fn with_stem(&self, stem: &str) -> Vec<&'a str> {
        self.matching(&stem.into())
    }

    fn newest(&self, wanted: &str) -> Option<&'a str> {
        self.with_stem(wanted)
            .into_iter()
            .max_by_key(|soname| version(soname))
    }
}
