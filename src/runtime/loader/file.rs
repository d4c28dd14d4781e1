//! One library or program, as the loader sees it.

use std::path::PathBuf;

use crate::elf::{Cpu, Dependency, Loadable};
use crate::model::contents::stem;
use crate::path::base_name;

/// An index into [`Folders`].
pub type Folder = usize;

/// A device and an inode number, by which the loader recognises a file that it has loaded.
pub type Inode = (u64, u64);

/// A dynamically linked library or program.
pub struct File {
    /// As shown: relative to the folder under check.
    pub path: String,
    pub on_disk: PathBuf,
    /// The file's `$ORIGIN`.
    pub folder: Folder,
    /// Every name that it has in that folder.
    pub names: Vec<String>,
    pub inode: Inode,
    /// Another folder has the same file, through a link.
    pub has_twin: bool,
    pub size: u64,
    pub may_be_executed: bool,
    pub cpu: Cpu,
    /// The file must load. Other files are there only for such files to load.
    pub is_subject: bool,
    pub is_program: bool,
    pub soname: Option<String>,
    pub dependencies: Vec<Dependency>,
    pub search: SearchPath,
    pub loadable: Box<Loadable>,
}

impl File {
    pub fn stem(&self) -> &str {
        stem(self.soname.as_deref().unwrap_or(base_name(&self.path)))
    }
}

/// How an entry of a search path makes the result depend on the host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Escape {
    Absolute,
    WorkingDirectory,
    /// The entry leads to a folder that is not under check.
    Outside,
    /// The entry leads out of the folder under check, to nothing that is there now.
    Nowhere,
    /// The entry has `$LIB` or `$PLATFORM`.
    HostsToken,
}

/// A file's DT_RUNPATH, else its DT_RPATH.
#[derive(Default)]
pub struct SearchPath {
    pub folders: Vec<Folder>,
    /// The search path is DT_RUNPATH, which serves this file alone and shuts out what it would inherit.
    pub is_runpath: bool,
    pub escapes: Vec<(String, Escape)>,
}
