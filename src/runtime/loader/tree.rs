//! The files under check, each read once.

use std::collections::{BTreeMap, HashMap};

use super::file::{File, Folder};
use super::folders::Folders;
use crate::elf::Cpu;

/// An index into [`Tree::files`].
pub type Id = usize;

/// What the loader meets under a name.
#[derive(Clone)]
pub enum Candidate {
    File(Id),
    /// The candidate is built for this, so the loader looks further.
    Foreign(String),
    /// The loader stops with an error.
    Unloadable,
    /// A folder, at which the loader stops too.
    Folder,
}

pub struct Tree {
    pub cpu: Cpu,
    pub files: Vec<File>,
    pub folders: Folders,
    /// The contents of each folder, by name.
    pub contents: BTreeMap<Folder, BTreeMap<String, Candidate>>,
    /// Only the first file is under check.
    pub is_one_file: bool,
    /// The folders that hold a file of each name.
    holders: HashMap<String, Vec<Folder>>,
    sonames: HashMap<String, Vec<Id>>,
}

impl std::ops::Index<Id> for Tree {
    type Output = File;

    fn index(&self, id: Id) -> &File {
        &self.files[id]
    }
}

impl Tree {
    pub fn empty(is_one_file: bool) -> Self {
        Self {
            cpu: Cpu::X86_64,
            files: Vec::new(),
            folders: Folders::default(),
            contents: BTreeMap::new(),
            is_one_file,
            holders: HashMap::new(),
            sonames: HashMap::new(),
        }
    }

    pub fn add_name(&mut self, folder: Folder, name: &str, candidate: Candidate) {
        let known = self
            .contents
            .entry(folder)
            .or_default()
            .insert(name.to_owned(), candidate);
        if known.is_none() {
            self.holders
                .entry(name.to_owned())
                .or_default()
                .push(folder);
        }
    }

    pub fn add_file(&mut self, file: File) -> Id {
        let id = self.files.len();
        if let Some(soname) = &file.soname {
            self.sonames.entry(soname.clone()).or_default().push(id);
        }
        self.files.push(file);
        id
    }

    /// The files that must load.
    pub fn subjects(&self) -> impl Iterator<Item = Id> {
        (0..self.files.len()).filter(|id| self[*id].is_subject && self[*id].cpu == self.cpu)
    }

    pub fn candidate(&self, folder: Folder, name: &str) -> Option<Candidate> {
        Some(match self.contents.get(&folder)?.get(name)? {
            Candidate::File(id) if self[*id].cpu != self.cpu => {
                Candidate::Foreign(self[*id].cpu.name().into())
            }
            candidate => candidate.clone(),
        })
    }

    pub fn holders(&self, name: &str) -> &[Folder] {
        self.holders.get(name).map_or(&[], Vec::as_slice)
    }

    /// The libraries and programs that have this file name, in any folder.
    pub fn with_name(&self, name: &str) -> impl Iterator<Item = Id> {
        self.holders(name)
            .iter()
            .filter_map(move |folder| match self.candidate(*folder, name)? {
                Candidate::File(id) => Some(id),
                _ => None,
            })
    }

    pub fn with_soname(&self, soname: &str) -> &[Id] {
        self.sonames.get(soname).map_or(&[], Vec::as_slice)
    }
}
