//! Edits the libraries and programs that would otherwise look outside the folder, or not find their needs in it.

use std::collections::BTreeMap;

use anyhow::Result;

use super::tree::{Entry, Tree};
use super::{GLIBC, Recipe};
use crate::archive::names;
use crate::elf::{self, Edits, Image, Loadable, Redirect, Replaces, Stub, origin};
use crate::file::first_different;
use crate::hip::sources::is_llvm;
use crate::parallel;
use crate::path::{base_name, below, join, parent, parts, simplify};
use crate::runtime::host::Host;
use crate::runtime::{GENERATED_PREFIX, Part, layout};

/// A dynamically linked file of the tree. One that cannot be read is for the check to report.
pub fn read_linked(tree: &Tree, place: &str) -> Option<Loadable> {
    let Entry::File { is_executable, .. } = tree.entries.get(place)? else {
        return None;
    };
    let may_be = *is_executable || layout::is_library_name(base_name(place));
    let image = may_be.then(|| Image::open(&tree.on_disk(place)).ok())??;
    Loadable::read(&image).ok()?
}

struct Relocator<'r> {
    recipe: &'r Recipe<'r>,
    tree: &'r Tree,
    host: Host,
    /// By a library's name, the highest folders that have it: one, or several whose files differ.
    folders: BTreeMap<&'r str, Vec<&'r str>>,
    /// By package and path, the edits that the runtime gives a library.
    planned: BTreeMap<(&'r str, &'r str), &'r Edits>,
    /// The libraries that keep [`Replaces::Getenv`] away from the compiler's programs.
    for_compiler: Vec<String>,
}

impl<'r> Relocator<'r> {
    fn new(recipe: &'r Recipe, tree: &'r Tree, for_compiler: Vec<String>) -> Result<Self> {
        let mut folders: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for place in tree.entries.keys() {
            if layout::is_library_name(base_name(place))
                && parent(place) != GLIBC
                && !layout::is_link_stub(place)
                && tree.on_disk(place).is_file()
            {
                (folders.entry(base_name(place)).or_default()).push(parent(place));
            }
        }
        for (name, found) in &mut folders {
            let rank = |folder: &&str| {
                (
                    layout::is_special_build(&join(folder, "_")),
                    parts(folder).count(),
                )
            };
            let best = found.iter().map(rank).min();
            found.retain(|folder| Some(rank(folder)) == best);
            let file = |folder: &str| tree.on_disk(&join(folder, name));
            if first_different(found, |folder| file(folder))?.is_none() {
                found.truncate(1);
            }
        }
        let mut planned = BTreeMap::new();
        for (_, part) in recipe.plan.parts() {
            if let Part::Linked { sources, edits, .. } = part {
                planned
                    .extend((sources.iter()).map(|source| ((source.package, source.path), edits)));
            }
        }
        Ok(Self {
            recipe,
            tree,
            host: Host::of(&recipe.plan.catalog.settings),
            folders,
            planned,
            for_compiler,
        })
    }

    /// The edits other than of the search path. A library that was built for `/usr` reads its data
    /// there, so it is redirected as in the runtime. A vendor's own finds its data unaided.
    fn other_edits(&self, place: &str, file: &Loadable) -> Edits {
        let mut edits = Edits::default();
        let Some(Entry::File {
            origin: Some((index, path)),
            ..
        }) = self.tree.entries.get(place)
        else {
            return edits;
        };
        let taken = &self.recipe.taken[*index];
        let path = below(&taken.artifact.strip_prefix, path).unwrap_or(path);
        if let Some(planned) = self.planned.get(&(taken.artifact.name.as_str(), path)) {
            edits.clear_execstack = planned.clear_execstack && file.needs_executable_stack;
            if !taken.has_vendors_layout() {
                edits.add_needed.clone_from(&planned.add_needed);
                (edits.rename_dynamic_symbols).clone_from(&planned.rename_dynamic_symbols);
            }
        }
        if file.is_executable && is_llvm(parent(parent(place))) {
            edits.add_needed.clone_from(&self.for_compiler);
        }
        edits
    }

    /// The folder of the tree that an entry of a file's search path leads to.
    fn folder_of(place: &str, entry: &str) -> Option<String> {
        let folder = simplify(&format!("{}/{}", parent(place), origin::after(entry)?));
        below("..", &folder).is_none().then_some(folder)
    }

    /// The entries of the file's own search path that stay inside, and one for each folder that it lacks.
    fn search_path(&self, place: &str, file: &Loadable, old: &str, added: &[String]) -> String {
        let rules = self.recipe.plan.catalog.rules;
        let name = file
            .tables
            .soname()
            .unwrap_or_else(|| base_name(place).to_owned());
        let (mut entries, mut searched) = (Vec::new(), Vec::new());
        for entry in old.split(':') {
            if let Some(folder) = Self::folder_of(place, entry) {
                entries.push(entry.to_owned());
                searched.push(folder);
            }
        }
        let needed = file.tables.needed();
        let opened = rules.opened_by(&name).flat_map(|(pattern, _)| {
            (self.folders.keys().copied()).filter(|library| pattern.matches(library))
        });
        let scanned = self.recipe.plan.catalog.libraries.library(&name);
        let named = scanned.into_iter().flat_map(|library| &library.opens);
        let wanted = (needed.iter().chain(added).map(String::as_str))
            .chain(opened)
            .chain(named.map(|soname| soname.as_str()));
        for library in wanted.filter(|library| !self.host.supplies(library)) {
            let is_found = (searched.iter()).any(|folder| self.tree.has(&join(folder, library)));
            // Where files tie and none is beside this one, it gets no way to any, which the check reports.
            let folders = self.folders.get(library).map_or(&[][..], Vec::as_slice);
            let is_clear = |folder: &&&str| folders.len() == 1 || **folder == parent(place);
            if let Some(&folder) = folders.iter().find(is_clear).filter(|_| !is_found) {
                let way = names::relative(place, folder);
                entries.push(if way == "." {
                    origin::OWN_FOLDER.to_owned()
                } else {
                    origin::at(&way)
                });
                searched.push(folder.to_owned());
            }
        }
        for rule in rules.optional_host_of(&name) {
            if needed.contains(&rule.library) && !self.folders.contains_key(&*rule.library) {
                entries.extend_from_slice(&rule.folders);
            }
        }
        entries.join(":")
    }

    fn relocate(&self, place: &str) -> Result<()> {
        let Some(file) = read_linked(self.tree, place) else {
            return Ok(());
        };
        let mut edits = self.other_edits(place, &file);
        let old = file.tables.runpath().or(file.tables.rpath());
        let new = self.search_path(
            place,
            &file,
            old.as_deref().unwrap_or_default(),
            &edits.add_needed,
        );
        let is_same = old
            .as_ref()
            .map_or(new.is_empty(), |old| *old == new && !new.is_empty());
        edits.set_rpath = (!is_same).then_some(new);
        if edits == Edits::default() {
            return Ok(());
        }
        // Its warnings are of redirected functions that this library does not call.
        let path = self.tree.on_disk(place);
        elf::patch(&path, &path, &edits).map(drop)
    }
}

/// Writes the runtime's redirecting libraries among the dependencies.
///
/// Debian's comgr and clang share the library that reads `CPLUS_INCLUDE_PATH`, and only comgr's reading
/// may change. So each such redirect gets a twin that does nothing, for the compiler's programs to load
/// first. Returns the twins' names.
fn add_redirects(recipe: &Recipe, tree: &mut Tree) -> Result<Vec<String>> {
    let is_moved = |package: &str| {
        (recipe.taken.iter()).any(|it| it.artifact.name == package && !it.has_vendors_layout())
    };
    let is_used = |soname: &String| {
        recipe.plan.parts().any(|(_, part)| {
            matches!(part, Part::Linked { edits, sources, .. } if edits.add_needed.contains(soname) && is_moved(sources[0].package))
        })
    };
    let (folder, mut twins) = (recipe.places.dependencies, Vec::new());
    for (_, part) in recipe.plan.parts() {
        let Part::Stub { stub, .. } = part else {
            continue;
        };
        let Some(redirect) = stub.redirect.as_ref().filter(|_| is_used(&stub.soname)) else {
            continue;
        };
        let place = join(folder, &stub.soname);
        let way = |target: &String| names::relative(&place, &simplify(&join("lib", target)));
        let moved = Redirect {
            targets: redirect.targets.iter().map(way).collect(),
            ..redirect.clone()
        };
        let mut stubs = vec![Stub {
            redirect: Some(moved.clone()),
            ..stub.clone()
        }];
        if matches!(
            redirect.replaces,
            Replaces::Getenv {
                is_search_path: true
            }
        ) {
            let soname = stub
                .soname
                .replace(GENERATED_PREFIX, &format!("{GENERATED_PREFIX}plain_"));
            let idle = Redirect {
                name: soname.clone(),
                ..moved
            };
            twins.push(soname.clone());
            stubs.push(Stub {
                soname,
                redirect: Some(idle),
                ..stub.clone()
            });
        }
        for stub in stubs {
            tree.write(&join(folder, &stub.soname), stub.to_bytes()?)?;
        }
    }
    Ok(twins)
}

pub fn relocate(recipe: &Recipe, tree: &mut Tree) -> Result<()> {
    let for_compiler = add_redirects(recipe, tree)?;
    let relocator = Relocator::new(recipe, tree, for_compiler)?;
    let places = tree.files().filter(|place| parent(place) != GLIBC);
    let work = |place| relocator.relocate(place);
    parallel::try_map_on(parallel::readers(), places.collect(), work).map(drop)
}
