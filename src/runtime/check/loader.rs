//! glibc's rules for finding libraries, with no environment and no cache.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Options;
use super::search::Folder;
use super::tree::{Candidate, Id, Tree};
use super::verdict::Kind;
use crate::path::base_name;

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Target {
    File(Id),
    Host,
    Missing(Why),
}

impl Target {
    pub fn file(&self) -> Option<Id> {
        match self {
            Self::File(id) => Some(*id),
            _ => None,
        }
    }
}

/// Why a library is missing, with the path of the file that comes closest.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Why {
    Absent,
    Unreachable(String),
    Misnamed(String),
    Foreign(String, String),
    Unloadable(String),
}

impl Why {
    /// Words that follow the library's name.
    pub fn explain(&self) -> (Kind, String) {
        match self {
            Self::Absent => (Kind::MissingLibrary, "which is absent".to_owned()),
            Self::Unreachable(path) => (
                Kind::UnreachableLibrary,
                format!("but no search path leads to {path}"),
            ),
            Self::Misnamed(path) => (
                Kind::MissingLibrary,
                format!("but no file has that name; the nearest is {path}"),
            ),
            Self::Foreign(path, target) => {
                (Kind::WrongCpu, format!("but {path} is built for {target}"))
            }
            Self::Unloadable(path) => (
                Kind::Unreadable,
                format!("but {path} is not a loadable library"),
            ),
        }
    }
}

struct Loaded {
    /// The file whose DT_NEEDED brought it in.
    parent: Option<Id>,
    needs: Vec<(String, Target)>,
}

/// The files that one process has loaded.
pub(super) struct Process<'a> {
    tree: &'a Tree,
    options: &'a Options,
    program: Option<Id>,
    loaded: BTreeMap<Id, Loaded>,
    /// A name that was found once is never searched for again.
    names: HashMap<String, Target>,
}

impl<'a> Process<'a> {
    pub fn new(tree: &'a Tree, options: &'a Options) -> Self {
        Self {
            tree,
            options,
            program: None,
            loaded: BTreeMap::new(),
            names: HashMap::new(),
        }
    }

    /// Loads a file and its needs, breadth first. Returns all of them, and those that are new.
    pub fn open(&mut self, root: Id) -> (Vec<Id>, Vec<Id>) {
        if self.loaded.is_empty() && self.tree[root].is_program {
            self.program = Some(root);
        }
        let mut new = Vec::from_iter(self.map(root, None));
        let (mut scope, mut seen) = (vec![root], BTreeSet::from([root]));
        let mut next = 0;
        while let Some(&id) = scope.get(next) {
            next += 1;
            if new.contains(&id) {
                let mut needs = Vec::new();
                for name in &self.tree[id].needed {
                    let target = self.resolve(id, name);
                    new.extend(target.file().and_then(|it| self.map(it, Some(id))));
                    if !matches!(target, Target::Missing(_)) && !name.contains('/') {
                        self.names.insert(name.clone(), target.clone());
                    }
                    needs.push((name.clone(), target));
                }
                self.loaded.entry(id).and_modify(|it| it.needs = needs);
            }
            let files = self.needs(id).iter().filter_map(|(_, it)| it.file());
            scope.extend(files.filter(|it| seen.insert(*it)));
        }
        (scope, new)
    }

    /// `None` if it was loaded before.
    fn map(&mut self, id: Id, parent: Option<Id>) -> Option<Id> {
        if self.loaded.contains_key(&id) {
            return None;
        }
        let needs = Vec::new();
        self.loaded.insert(id, Loaded { parent, needs });
        if let Some(soname) = &self.tree[id].soname {
            self.names.entry(soname.clone()).or_insert(Target::File(id));
        }
        Some(id)
    }

    pub fn needs(&self, id: Id) -> &[(String, Target)] {
        self.loaded.get(&id).map_or(&[], |it| &it.needs)
    }

    pub fn named(&self, name: &str) -> Option<&Target> {
        self.names.get(name)
    }

    /// The folders that the loader tries for a file, in order.
    pub fn folders(&self, id: Id) -> Vec<Folder> {
        let own = &self.tree[id].search;
        if own.is_runpath {
            return own.folders.clone();
        }
        let chain = std::iter::successors(Some(id), |it| self.loaded.get(it)?.parent);
        let paths = chain.chain(self.program).map(|it| &self.tree[it].search);
        let rpaths = paths.filter(|it| !it.is_runpath);
        rpaths.flat_map(|it| &it.folders).copied().collect()
    }

    /// What a file gets when it needs or opens `name`.
    pub fn resolve(&self, id: Id, name: &str) -> Target {
        if let Some(target) = self.names.get(name) {
            return target.clone();
        }
        let tree = self.tree;
        let folders = match name.rsplit_once('/') {
            Some((folder, _)) => Vec::from_iter(tree.folders.find(tree[id].folder, folder)),
            None => self.folders(id),
        };
        let file_name = base_name(name);
        let mut foreign = None;
        for folder in folders {
            let path = || tree.folders.show(folder, file_name);
            match tree.entry(folder, file_name) {
                Some(Candidate::File(id)) if !tree[id].is_program => return Target::File(id),
                Some(Candidate::Foreign(target)) => foreign = Some(Why::Foreign(path(), target)),
                Some(_) => return Target::Missing(Why::Unloadable(path())),
                None => {}
            }
        }
        // A plugin may fail to open, unless another file links it.
        let is_linked = self
            .loaded
            .get(&id)
            .is_some_and(|loaded| loaded.parent.is_some());
        let mut optional = self.options.rules.optional_host_of(tree[id].stem());
        if self.options.host.supplies(name)
            || (!is_linked && optional.any(|rule| rule.library == name))
        {
            return Target::Host;
        }
        let elsewhere = || {
            let mut holders = tree.entries.iter();
            let (folder, _) = holders.find(|(_, it)| it.contains_key(file_name))?;
            Some(Why::Unreachable(tree.folders.show(*folder, file_name)))
        };
        let misnamed = || {
            let mut files = tree.files.iter();
            let file = files.find(|it| it.soname.as_deref() == Some(name))?;
            Some(Why::Misnamed(file.path.clone()))
        };
        let why = foreign.or_else(elsewhere).or_else(misnamed);
        Target::Missing(why.unwrap_or(Why::Absent))
    }
}
