//! glibc's rules for finding libraries, with no environment and no cache.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::iter::successors;

use super::file::{Folder, Inode};
use super::folders::Variant;
use super::tree::{Candidate, Id, Tree};
use crate::model::Rules;
use crate::path::base_name;
use crate::runtime::host::{Host, LibraryId, Table, is_python, is_system_library};

/// All that a process can load.
#[derive(Clone, Copy)]
pub struct Machine<'a> {
    pub tree: &'a Tree,
    /// The host's glibc, libstdc++ and libgcc.
    pub system: &'a Table,
    pub host: &'a Host,
    pub rules: &'a Rules,
}

/// What the loader finds for a name.
#[derive(Clone, PartialEq, Eq)]
pub enum Resolution {
    File(Id),
    /// A library of the host's glibc, libstdc++ or libgcc, whose symbols are known.
    System(LibraryId),
    /// Any other library that is left to the host.
    Host,
    Missing(Why),
}

impl Resolution {
    pub fn file(&self) -> Option<Id> {
        match self {
            Self::File(id) => Some(*id),
            _ => None,
        }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing(_))
    }
}

/// Why a library is missing, with the path of the file that comes closest.
#[derive(Clone, PartialEq, Eq)]
pub enum Why {
    Absent,
    Unreachable(String),
    Misnamed(String),
    Foreign(String, String),
    Unloadable(String),
    /// The host has it, in a folder that the file does not search.
    SystemFoldersSkipped,
}

/// A file's place in the loader's list, in which the first file that has a name answers to it.
/// A filtee takes the number of its filter, and comes before it.
type Rank = (usize, Reverse<usize>);

struct Loaded<'a> {
    /// The nearest of the files that led to it whose DT_RPATH adds to its own.
    inherits_from: Option<Id>,
    rank: Rank,
    /// Another file needs it, as opposed to opening it.
    is_linked: bool,
    /// `None` until its dependencies are loaded.
    needs: Option<Vec<(&'a str, Resolution)>>,
}

/// A library whose dependencies are still to be loaded.
enum Pending {
    File(Id),
    /// With the file that led to it.
    System(LibraryId, Id),
}

/// Where the files of one `dlopen` or `execve` look for symbols.
#[derive(Default, Clone)]
pub struct Scope<'a> {
    /// In the order in which they are searched.
    pub files: Vec<Id>,
    pub system: BTreeSet<LibraryId>,
    /// The host's other libraries, which may define anything.
    pub unknown: BTreeSet<&'a str>,
    pub lacks_a_library: bool,
}

/// The files that one process has loaded.
pub struct Process<'a> {
    machine: Machine<'a>,
    variant: Variant,
    pub program: Option<Id>,
    /// The library is an extension module, so the program that opens it is Python.
    pub is_python: bool,
    /// What the program loaded at its start, which all that is opened later sees.
    global: Scope<'a>,
    loaded: HashMap<Id, Loaded<'a>>,
    inodes: HashMap<Inode, Id>,
    /// The names and sonames of what is loaded, which are never searched for.
    names: HashMap<&'a str, Resolution>,
    /// The names that some file has asked for. Only these can stand in a version need.
    pub requested: HashMap<&'a str, Resolution>,
    /// What each library of the host got for its own needs.
    pub system_needs: HashMap<LibraryId, Vec<(&'a str, Resolution)>>,
}

impl<'a> Process<'a> {
    /// A process for `root`: the program itself, or one that will open the library.
    pub fn new(machine: Machine<'a>, root: Id, variant: Variant) -> Self {
        let file = &machine.tree[root];
        let mut process = Self {
            machine,
            variant,
            program: file.is_program.then_some(root),
            is_python: !file.is_program
                && file.loadable.imports().any(|import| is_python(import.name)),
            global: Scope::default(),
            loaded: HashMap::new(),
            inodes: HashMap::new(),
            names: HashMap::new(),
            requested: HashMap::new(),
            system_needs: HashMap::new(),
        };
        for (id, library) in machine.system.libraries.iter().enumerate() {
            let is_loaded = match library.soname {
                "libc.so.6" => !file.is_program,
                "libm.so.6" => process.is_python,
                soname => soname.starts_with("ld-linux"),
            };
            if is_loaded && machine.host.supplies(library.soname) {
                process.names.insert(library.soname, Resolution::System(id));
                if !file.is_program {
                    process
                        .requested
                        .insert(library.soname, Resolution::System(id));
                    process.global.system.insert(id);
                }
            }
        }
        process
    }

    /// Loads a file and all that it needs, breadth first. Returns their scope, and the new files.
    pub fn open(&mut self, root: Id) -> (Scope<'a>, Vec<Id>) {
        let (scope, new) = self.load(root, true);
        if self.program == Some(root) {
            self.global = scope.clone();
        }
        (scope, new)
    }

    /// Loads a file and the libraries that it names itself, but not what those need in turn.
    pub fn open_shallow(&mut self, root: Id) -> Scope<'a> {
        self.load(root, false).0
    }

    fn load(&mut self, root: Id, is_deep: bool) -> (Scope<'a>, Vec<Id>) {
        let root = self.map(root, None);
        let (mut scope, mut new) = (self.global.clone(), Vec::new());
        let mut visited: HashSet<Id> = scope.files.iter().copied().collect();
        let mut queue = VecDeque::from([Pending::File(root)]);
        while let Some(next) = queue.pop_front() {
            let (needs, parent) = match next {
                Pending::File(id) if visited.insert(id) => {
                    scope.files.push(id);
                    if !is_deep && id != root {
                        continue;
                    }
                    if self.loaded[&id].needs.is_none() {
                        new.push(id);
                        let filtees = self.load_dependencies(id);
                        filtees
                            .into_iter()
                            .rev()
                            .for_each(|filtee| queue.push_front(Pending::File(filtee)));
                    }
                    (self.needs(id), id)
                }
                Pending::System(library, parent) if scope.system.insert(library) => {
                    (self.load_system_dependencies(library, parent), parent)
                }
                _ => continue,
            };
            for (name, target) in needs {
                match target {
                    Resolution::File(id) => queue.push_back(Pending::File(*id)),
                    Resolution::System(library) => {
                        queue.push_back(Pending::System(*library, parent))
                    }
                    Resolution::Host => drop(scope.unknown.insert(name)),
                    Resolution::Missing(_) => scope.lacks_a_library = true,
                }
            }
        }
        (scope, new)
    }

    /// Returns the filtees among them, whose own dependencies the loader turns to next.
    fn load_dependencies(&mut self, id: Id) -> Vec<Id> {
        let (mut needs, mut filtees) = (Vec::new(), Vec::new());
        let dependencies = self.machine.tree[id].dependencies.iter();
        for dependency in dependencies.filter(|it| !it.is_the_program()) {
            let target = self.resolve(id, &dependency.name);
            if dependency.is_optional && target.is_missing() {
                continue;
            }
            let target = self.answer(&dependency.name, target, id);
            if let (true, Some(filtee)) = (dependency.is_filtee, target.file()) {
                let (number, Reverse(depth)) = self.loaded[&id].rank;
                self.promote(filtee, (number, Reverse(depth + 1)));
                filtees.push(filtee);
            }
            needs.push((dependency.name.as_str(), target));
        }
        self.loaded
            .entry(id)
            .and_modify(|loaded| loaded.needs = Some(needs));
        filtees
    }

    /// The host's libraries have no search path of their own, so they too inherit DT_RPATH.
    fn load_system_dependencies(
        &mut self,
        library: LibraryId,
        parent: Id,
    ) -> &[(&'a str, Resolution)] {
        if !self.system_needs.contains_key(&library) {
            let system = self.machine.system;
            let mut needs = Vec::new();
            for &name in &system.libraries[library].needed {
                let found = self.names.get(name).cloned();
                let found =
                    found.or_else(|| self.search(self.inherited(parent), name, self.variant).ok());
                if let Some(target) = found.or(system.library(name).map(Resolution::System)) {
                    needs.push((name, self.answer(name, target, parent)));
                }
            }
            self.system_needs.insert(library, needs);
        }
        &self.system_needs[&library]
    }

    /// Loads what was found for a name, and remembers it.
    fn answer(&mut self, name: &'a str, target: Resolution, parent: Id) -> Resolution {
        let target = target
            .file()
            .map_or(target, |id| Resolution::File(self.map(id, Some(parent))));
        if !target.is_missing() && !name.contains('/') {
            self.names.entry(name).or_insert(target.clone());
        }
        // A name with a token is remembered as it was expanded, which no version need matches.
        if !target.is_missing() && !name.contains('$') {
            self.requested.insert(name, target.clone());
        }
        target
    }

    /// Returns the file itself, or the one with its inode that was loaded before.
    fn map(&mut self, id: Id, parent: Option<Id>) -> Id {
        let tree = self.machine.tree;
        let known = *self.inodes.entry(tree[id].inode).or_insert(id);
        if !self.loaded.contains_key(&known) {
            let inherits_from = parent.and_then(|parent| match tree[parent].search.inheritable() {
                folders if folders.is_empty() || folders == tree[id].search.inheritable() => {
                    self.loaded[&parent].inherits_from
                }
                _ => Some(parent),
            });
            let rank = (self.loaded.len(), Reverse(0));
            self.loaded.insert(
                id,
                Loaded {
                    inherits_from,
                    rank,
                    is_linked: parent.is_some(),
                    needs: None,
                },
            );
            if let Some(soname) = &tree[id].soname {
                self.names.entry(soname).or_insert(Resolution::File(id));
            }
        }
        known
    }

    /// Moves a file forward in the loader's list, where it takes its soname from later files.
    fn promote(&mut self, id: Id, rank: Rank) {
        self.loaded
            .entry(id)
            .and_modify(|loaded| loaded.rank = rank.min(loaded.rank));
        if let Some(soname) = self.machine.tree[id].soname.as_deref()
            && let Some(holder) = self.names.get(soname).and_then(Resolution::file)
            && self.loaded[&holder].rank > rank
        {
            self.names.insert(soname, Resolution::File(id));
        }
    }

    pub fn needs(&self, id: Id) -> &[(&'a str, Resolution)] {
        self.loaded
            .get(&id)
            .and_then(|loaded| loaded.needs.as_deref())
            .unwrap_or(&[])
    }

    /// The DT_RPATH of a file, of the files that led to it, and of the program.
    fn inherited(&self, id: Id) -> impl Iterator<Item = Folder> {
        let chain =
            successors(Some(id), |id| self.loaded.get(id)?.inherits_from).chain(self.program);
        chain
            .flat_map(|id| self.machine.tree[id].search.inheritable())
            .copied()
    }

    /// The folders that the loader tries for a file, in order.
    pub fn folders(&self, id: Id) -> Box<dyn Iterator<Item = Folder> + '_> {
        match &self.machine.tree[id].search {
            own if own.is_runpath => Box::new(own.folders.iter().copied()),
            _ => Box::new(self.inherited(id)),
        }
    }

    /// What ends the search for a file name. If nothing does, the error is any file that was passed over.
    fn search(
        &self,
        folders: impl Iterator<Item = Folder>,
        name: &str,
        variant: Variant,
    ) -> Result<Resolution, Option<Why>> {
        let tree = self.machine.tree;
        if tree.holders(name).is_empty() {
            return Err(None);
        }
        let mut passed_over = None;
        for folder in folders.flat_map(|folder| tree.folders.with_variants(folder, variant)) {
            let path = || tree.folders.show(folder, name);
            match tree.candidate(folder, name) {
                Some(Candidate::File(id)) if !tree[id].loadable.is_executable => {
                    return Ok(Resolution::File(id));
                }
                Some(Candidate::Foreign(target)) => {
                    passed_over = Some(Why::Foreign(path(), target))
                }
                Some(_) => return Ok(Resolution::Missing(Why::Unloadable(path()))),
                None => {}
            }
        }
        Err(passed_over)
    }

    /// What a file gets when it needs or opens `name`.
    pub fn resolve(&self, id: Id, name: &str) -> Resolution {
        if let Some(target) = self.names.get(name) {
            return target.clone();
        }
        let Machine {
            tree,
            system,
            host,
            rules,
        } = self.machine;
        let file_name = base_name(name);
        let found = match name.rsplit_once('/') {
            Some((folder, _)) => self.search(
                tree.folders.find(&tree[id], folder).into_iter(),
                file_name,
                Variant::BASELINE,
            ),
            // A library that is there only for newer CPUs gets a hint of its own.
            None => (self.search(self.folders(id), name, self.variant))
                .or_else(|_| self.search(self.folders(id), name, Variant::Level(u32::MAX))),
        };
        let passed_over = match found {
            Ok(target) => return target,
            Err(passed_over) => passed_over,
        };
        // A plugin may fail to open, unless another file links it.
        let is_linked = self.loaded.get(&id).is_some_and(|loaded| loaded.is_linked);
        let mut optional = rules.optional_host_of(tree[id].stem());
        match system.library(name) {
            _ if !is_linked && optional.any(|rule| rule.library == name) => {
                return Resolution::Host;
            }
            _ if !host.supplies(name) => {}
            Some(_) if tree[id].loadable.skips_system_folders => {
                return Resolution::Missing(Why::SystemFoldersSkipped);
            }
            Some(library) => return Resolution::System(library),
            // The name is that of another CPU's loader.
            None if is_system_library(name) => {}
            None => return Resolution::Host,
        }
        let elsewhere = || {
            let is_file = |folder: &&Folder| {
                !matches!(tree.candidate(**folder, file_name), Some(Candidate::Folder))
            };
            let folder = tree.holders(file_name).iter().find(is_file)?;
            Some(Why::Unreachable(tree.folders.show(*folder, file_name)))
        };
        let misnamed = || {
            Some(Why::Misnamed(
                tree[*tree.with_soname(name).first()?].path.clone(),
            ))
        };
        Resolution::Missing(
            passed_over
                .or_else(elsewhere)
                .or_else(misnamed)
                .unwrap_or(Why::Absent),
        )
    }
}
