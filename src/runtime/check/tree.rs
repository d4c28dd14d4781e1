//! The files under check, each read once.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::search::{Folder, Folders, SearchPath};
use super::verdict::{Finding, Kind};
use crate::elf::{Cpu, Identity, Image, Tables};
use crate::limits;
use crate::model::contents::stem;
use crate::path::base_name;
use crate::report::Problem;

/// An index into [`Tree::files`].
pub(super) type Id = usize;

/// A dynamically linked library or program.
pub(super) struct File {
    /// As shown: relative to the folder under check.
    pub path: String,
    pub on_disk: PathBuf,
    /// Its `$ORIGIN`.
    pub folder: Folder,
    /// Every name that it has in that folder.
    pub names: Vec<String>,
    pub size: u64,
    pub cpu: Cpu,
    pub is_program: bool,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    pub search: SearchPath,
    pub tables: Tables,
}

impl File {
    pub fn stem(&self) -> &str {
        stem(self.soname.as_deref().unwrap_or(base_name(&self.path)))
    }
}

/// What the loader meets under a name.
#[derive(Clone)]
pub(super) enum Candidate {
    File(Id),
    /// It is built for this, so the loader looks further.
    Foreign(String),
    /// The loader stops with an error.
    Unloadable,
}

pub(super) struct Tree {
    pub cpu: Cpu,
    pub files: Vec<File>,
    pub folders: Folders,
    /// The contents of each folder, by name.
    pub entries: BTreeMap<Folder, BTreeMap<String, Candidate>>,
    /// What is wrong before anything is loaded.
    pub findings: Vec<Finding>,
    /// Only the first file is under check; the others are there for it to load.
    is_one_file: bool,
    inodes: HashMap<(Folder, u64, u64), Id>,
    foreign: Vec<(String, Identity)>,
}

impl std::ops::Index<Id> for Tree {
    type Output = File;

    fn index(&self, id: Id) -> &File {
        &self.files[id]
    }
}

impl Tree {
    pub fn read(path: &Path, cpu: Option<Cpu>) -> Result<Self> {
        let mut tree = Self {
            cpu: Cpu::X86_64,
            files: Vec::new(),
            folders: Folders::default(),
            entries: BTreeMap::new(),
            findings: Vec::new(),
            is_one_file: !path.metadata()?.is_dir(),
            inodes: HashMap::new(),
            foreign: Vec::new(),
        };
        if tree.is_one_file {
            tree.read_around(path)?;
        } else {
            tree.walk(path)?;
        }
        for file in &mut tree.files {
            file.search = SearchPath::of(file, &tree.folders, !tree.is_one_file);
        }
        let arm = tree.files.iter().filter(|it| it.cpu == Cpu::Aarch64);
        tree.cpu = cpu.unwrap_or(match &tree.files[..] {
            [first, ..] if tree.is_one_file => first.cpu,
            all if 2 * arm.count() > all.len() => Cpu::Aarch64,
            _ => Cpu::X86_64,
        });
        tree.report_other_cpus();
        Ok(tree)
    }

    /// The files that must load.
    pub fn subjects(&self) -> impl Iterator<Item = Id> {
        let all = (0..self.files.len()).take(if self.is_one_file { 1 } else { usize::MAX });
        all.filter(|id| self[*id].cpu == self.cpu)
    }

    pub fn with_stem(&self, stems: &[String]) -> impl Iterator<Item = Id> {
        (self.subjects()).filter(|id| stems.iter().any(|it| it == self[*id].stem()))
    }

    pub fn entry(&self, folder: Folder, name: &str) -> Option<Candidate> {
        Some(match self.entries.get(&folder)?.get(name)? {
            Candidate::File(id) if self[*id].cpu != self.cpu => {
                Candidate::Foreign(self[*id].cpu.name().into())
            }
            entry => entry.clone(),
        })
    }

    /// The path of every file, ELF or not. `None` if no whole folder is under check.
    pub fn paths(&self) -> Option<Vec<String>> {
        let all = self.entries.iter().flat_map(|(folder, entries)| {
            entries.keys().map(|name| self.folders.show(*folder, name))
        });
        (!self.is_one_file).then(|| all.collect())
    }

    fn walk(&mut self, root: &Path) -> Result<()> {
        let root = root.canonicalize()?;
        let (deepest, most) = (limits::NESTING.get()?, limits::MEMBERS.get()?);
        let mut pending = Vec::from_iter(
            self.folders
                .add(root.clone(), String::new())
                .map(|it| (it, 0)),
        );
        let mut count = 0;
        while let Some((folder, depth)) = pending.pop() {
            ensure!(depth <= deepest, limits::NESTING.exceeded(deepest));
            for path in list(self.folders.on_disk(folder))? {
                count += 1;
                ensure!(count <= most, limits::MEMBERS.exceeded(most));
                let shown = self.folders.show(folder, &name_of(&path));
                match path.metadata() {
                    // A link to a folder elsewhere stands for that folder, as in Bazel's runfiles.
                    // One to a folder of the bundle is only a second name.
                    Ok(metadata) if metadata.is_dir() => {
                        let real = path.canonicalize()?;
                        let is_alias = real != path && real.starts_with(&root);
                        if !is_alias && !root.starts_with(&real) {
                            pending.extend(self.folders.add(real, shown).map(|it| (it, depth + 1)));
                        }
                    }
                    Ok(metadata) => self.add(folder, &path, &metadata, Some(&root))?,
                    Err(error) => {
                        let target = fs::read_link(&path).or(Err(error));
                        let target = target.with_context(|| format!("cannot read {shown}"))?;
                        let target = target.to_string_lossy();
                        let message = format!("is a link to `{target}`, which leads nowhere");
                        let finding = Finding::new(Kind::DanglingLink, &shown, &target, message);
                        self.findings.push(finding);
                    }
                }
            }
        }
        Ok(())
    }

    /// Reads one file, then the folders that `$ORIGIN` leads to from it, and from their files.
    fn read_around(&mut self, path: &Path) -> Result<()> {
        let image = Image::open(path)?;
        let path = match image.has_interpreter() {
            true => path.canonicalize()?,
            false => std::path::absolute(path)?,
        };
        let home = path.parent().unwrap_or(&path).canonicalize()?;
        let home = self.folders.add(home, String::new()).unwrap_or_default();
        self.add(home, &path, &path.metadata()?, None)?;
        let own = std::mem::take(&mut self.findings);
        let mut listed = Vec::new();
        let mut next = 0;
        while let Some(file) = self.files.get(next) {
            next += 1;
            for folder in self.folders.add_reached_from(file) {
                if listed.contains(&folder) {
                    continue;
                }
                listed.push(folder);
                for path in list(self.folders.on_disk(folder))? {
                    if let Ok(metadata) = path.metadata() {
                        self.add(folder, &path, &metadata, None)?;
                    }
                }
            }
        }
        // The neighbours matter only where the file needs them.
        self.findings = own;
        self.foreign.clear();
        Ok(())
    }

    fn add(
        &mut self,
        folder: Folder,
        path: &Path,
        metadata: &Metadata,
        root: Option<&Path>,
    ) -> Result<()> {
        if !metadata.is_file() {
            return Ok(());
        }
        let name = name_of(path);
        let shown = self.folders.show(folder, &name);
        let inode = (folder, metadata.dev(), metadata.ino());
        let entry = match self.inodes.get(&inode) {
            Some(id) => Candidate::File(*id),
            None => (self.classify(folder, path, &shown, metadata.len(), root))
                .with_context(|| format!("cannot read {shown}"))?,
        };
        if let Candidate::File(id) = entry {
            self.inodes.insert(inode, id);
            let file = &mut self.files[id];
            file.names.push(name.clone());
            if file.soname.as_ref() == Some(&name) && !(self.is_one_file && id == 0) {
                file.path = shown;
            }
        }
        self.entries.entry(folder).or_default().insert(name, entry);
        Ok(())
    }

    fn classify(
        &mut self,
        folder: Folder,
        path: &Path,
        shown: &str,
        size: u64,
        root: Option<&Path>,
    ) -> Result<Candidate> {
        let mut start = Vec::with_capacity(Identity::SIZE);
        (fs::File::open(path)?.take(Identity::SIZE as u64)).read_to_end(&mut start)?;
        // Separate debug information keeps the headers of a file that it lacks the rest of.
        let Some(identity) =
            Identity::of(&start).filter(|it| it.is_linked() && !shown.ends_with(".debug"))
        else {
            return Ok(Candidate::Unloadable);
        };
        let Some(cpu) = identity.cpu() else {
            if identity.is_for_a_host() {
                self.foreign.push((shown.to_owned(), identity));
            }
            return Ok(Candidate::Foreign(identity.target()));
        };
        let read = Image::open(path).and_then(|it| Ok((it.has_interpreter(), Tables::read(&it)?)));
        let (has_interpreter, tables) = match read {
            Ok((has_interpreter, Some(tables))) => (has_interpreter, tables),
            Ok((_, None)) => return Ok(Candidate::Unloadable),
            Err(error) => {
                let Problem { message, hint, .. } = Problem::of(&error);
                let hint = hint.map(|hint| format!("; {hint}")).unwrap_or_default();
                let message = format!("cannot be loaded: {message}{hint}");
                (self.findings).push(Finding::new(Kind::Unreadable, shown, "", message));
                return Ok(Candidate::Unloadable);
            }
        };
        let soname = tables.soname();
        let is_program = has_interpreter && soname.is_none();
        // The kernel resolves a link to a program, whose `$ORIGIN` is then where it really is.
        if is_program && let Some(root) = root {
            let real = path.canonicalize()?;
            if real != path && real.starts_with(root) {
                return Ok(Candidate::Unloadable);
            }
        }
        self.files.push(File {
            path: shown.to_owned(),
            on_disk: path.to_owned(),
            folder,
            names: Vec::new(),
            size,
            cpu,
            is_program,
            soname,
            needed: tables.needed(),
            search: SearchPath::default(),
            tables,
        });
        Ok(Candidate::File(self.files.len() - 1))
    }

    fn report_other_cpus(&mut self) {
        let cpu = self.cpu;
        let files = (self.files.iter()).take(if self.is_one_file { 1 } else { usize::MAX });
        let others = (files.filter(|it| it.cpu != cpu))
            .map(|it| (&it.path, it.cpu.name().to_owned()))
            .chain(self.foreign.iter().map(|(path, it)| (path, it.target())));
        for (path, target) in others {
            let message = format!("is built for {target}, not {}", cpu.name());
            (self.findings).push(Finding::new(Kind::WrongCpu, path, cpu.name(), message));
        }
    }
}

fn name_of(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder).and_then(|all| all.map(|it| Ok(it?.path())).collect());
    let mut paths: Vec<_> = paths.with_context(|| format!("cannot list {}", folder.display()))?;
    paths.sort();
    Ok(paths)
}
