//! Reads a [`Tree`] from the disk.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::inspect::{Inspection, inspect};
use super::options::Options;
use super::verdict::{Finding, Kind};
use crate::elf::{Cpu, Image};
use crate::path::simplify;
use crate::report::with_hint;
use crate::runtime::layout;
use crate::runtime::loader::file::{File, Inode};
use crate::runtime::loader::file::{Folder, SearchPath};
use crate::runtime::loader::tree::{Candidate, Tree};
use crate::{limits, parallel, text};

/// A regular file in one folder, with all its names there.
struct Listed {
    folder: Folder,
    path: PathBuf,
    names: Vec<String>,
    metadata: Metadata,
    is_subject: bool,
    /// Each of its names is a link into another folder under check.
    is_only_a_link_within: bool,
}

/// What is wrong before anything is loaded.
#[derive(Default)]
pub(super) struct Faults {
    pub findings: BTreeSet<Finding>,
    pub hints: BTreeSet<Finding>,
}

struct Walk {
    faults: Faults,
    tree: Tree,
    /// The real path of the folder under check.
    root: Option<PathBuf>,
    /// The files that are listed and not yet read.
    pending: Vec<Listed>,
    /// Where each of those is in `pending`.
    positions: HashMap<(Folder, Inode), usize>,
    listed_folders: HashSet<Folder>,
    /// The subjects that are not in `tree.files`, each with what it is built for.
    other_targets: Vec<(String, String)>,
    /// The subjects that are named like a library and are none, each with its folder.
    misnamed: Vec<(Folder, Finding)>,
}

/// Reads a folder, or one file and the folders that its search path leads to.
pub(super) fn read(path: &Path, options: &Options) -> Result<(Tree, Faults)> {
    let mut walk = Walk {
        faults: Faults::default(),
        tree: Tree::empty(!path.metadata()?.is_dir()),
        root: None,
        pending: Vec::new(),
        positions: HashMap::new(),
        listed_folders: HashSet::new(),
        other_targets: Vec::new(),
        misnamed: Vec::new(),
    };
    if walk.tree.is_one_file {
        walk.read_around(path)?;
    } else {
        let root = path.canonicalize()?;
        walk.root = Some(root.clone());
        walk.list_below(&root, String::new(), true)?;
    }
    for folder in &options.further_folders {
        let context = || format!("cannot read the further folder {}", folder.display());
        let shown = folder.to_string_lossy().trim_end_matches('/').to_owned();
        let real = folder.canonicalize().with_context(context)?;
        ensure!(
            real.is_dir(),
            with_hint(context(), "give a folder, not a file")
        );
        walk.list_below(&real, shown, false).with_context(context)?;
    }
    walk.read_pending()?;
    Ok(walk.finish(options))
}

impl Walk {
    fn list_below(&mut self, root: &Path, shown: String, is_subject: bool) -> Result<()> {
        let (deepest, most) = (limits::NESTING.get()?, limits::MEMBERS.get()?);
        let mut pending = vec![(self.tree.folders.add(root, shown), 0)];
        let mut count = 0;
        while let Some((folder, depth)) = pending.pop() {
            ensure!(depth <= deepest, limits::NESTING.exceeded(deepest));
            let (subfolders, listed) = self.list(folder, is_subject)?;
            count += listed;
            ensure!(count <= most, limits::MEMBERS.exceeded(most));
            for path in subfolders {
                // A link to a folder elsewhere stands for that folder, as in Bazel's runfiles.
                // A link to a folder under check is only a second name.
                let real = path.canonicalize()?;
                let is_alias = real != path && real.starts_with(root);
                if !is_alias && !root.starts_with(&real) {
                    let shown = self.tree.folders.show(folder, &name_of(&path));
                    pending.push((self.tree.folders.add(&real, shown), depth + 1));
                }
            }
        }
        Ok(())
    }

    /// Lists a folder unless that was done before. Returns its subfolders, and how many names it has.
    fn list(&mut self, folder: Folder, is_subject: bool) -> Result<(Vec<PathBuf>, u64)> {
        if !self.listed_folders.insert(folder) {
            return Ok((Vec::new(), 0));
        }
        let on_disk = self.tree.folders.on_disk(folder);
        let paths =
            fs::read_dir(on_disk).and_then(|all| all.map(|child| Ok(child?.path())).collect());
        let mut paths: Vec<PathBuf> =
            paths.with_context(|| format!("cannot list {}", on_disk.display()))?;
        paths.sort();
        let (mut subfolders, count) = (Vec::new(), paths.len() as u64);
        for path in paths {
            if is_subject {
                self.check_link(folder, &path);
            }
            match path.metadata() {
                Ok(metadata) if metadata.is_dir() => {
                    self.tree
                        .add_name(folder, &name_of(&path), Candidate::Folder);
                    subfolders.push(path);
                }
                Ok(metadata) if metadata.is_file() => self.add(folder, path, metadata, is_subject),
                Ok(_) => self.add_special(folder, &name_of(&path), is_subject),
                Err(error) if is_subject => {
                    let shown = self.tree.folders.show(folder, &name_of(&path));
                    let target = fs::read_link(&path).or(Err(error));
                    let target = target.with_context(|| format!("cannot read {shown}"))?;
                    let target = target.to_string_lossy();
                    let message = format!("is a link to `{target}`, which leads nowhere");
                    self.faults.findings.insert(Finding::new(
                        Kind::DanglingLink,
                        &shown,
                        &target,
                        message,
                    ));
                }
                _ => {}
            }
        }
        Ok((subfolders, count))
    }

    /// A device, a pipe or a socket, which is never opened here. The loader would open it.
    fn add_special(&mut self, folder: Folder, name: &str, is_subject: bool) {
        self.tree.add_name(folder, name, Candidate::Unloadable);
        if is_subject && layout::is_loadable_name(name) {
            let shown = self.tree.folders.show(folder, name);
            (self.faults.findings).insert(unreadable(&shown, "it is not a regular file"));
        }
    }

    /// A link that passes outside the folder breaks in a copy of it. Bazel's trees are all such links, which a copy follows.
    fn check_link(&mut self, folder: Folder, path: &Path) {
        let is_bazels =
            |name: &OsStr| name == "bazel-out" || name.as_encoded_bytes().ends_with(b".runfiles");
        let is_program = || {
            path.metadata()
                .is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0)
        };
        if let Some(root) = &self.root
            && !root.iter().any(is_bazels)
            && let Ok(target) = fs::read_link(path)
            && let Ok(real) = path.canonicalize()
            && path.starts_with(root)
            && !real.iter().any(is_bazels)
            && (real.is_dir() || layout::is_library_name(&name_of(path)) || is_program())
        {
            let (folders, target) = (&self.tree.folders, target.to_string_lossy());
            let climbs_out =
                simplify(&folders.show(folder, &target)).split('/').next() == Some("..");
            let fault = if !real.starts_with(root) {
                "which is outside the bundle, and may be absent on another machine"
            } else if climbs_out || target.starts_with('/') {
                "which leads back into the bundle only while that stays where it is"
            } else {
                return;
            };
            let shown = folders.show(folder, &name_of(path));
            let message = format!("is a link to `{target}`, {fault}");
            (self.faults.hints).insert(Finding::new(Kind::EscapingPath, &shown, &target, message));
        }
    }

    fn add(&mut self, folder: Folder, path: PathBuf, metadata: Metadata, is_subject: bool) {
        let (name, inode) = (name_of(&path), (metadata.dev(), metadata.ino()));
        // The one file under check is read before its folder is listed.
        if let Some(first) = self
            .tree
            .files
            .first_mut()
            .filter(|first| (first.folder, first.inode) == (folder, inode))
        {
            first.names.push(name.clone());
            return self.tree.add_name(folder, &name, Candidate::File(0));
        }
        let leads_within = |real: PathBuf| {
            real.parent() != path.parent()
                && self.root.as_ref().is_some_and(|it| real.starts_with(it))
        };
        let is_link_within = path.is_symlink() && path.canonicalize().is_ok_and(leads_within);
        let position = *self
            .positions
            .entry((folder, inode))
            .or_insert(self.pending.len());
        match self.pending.get_mut(position) {
            Some(known) => {
                known.names.push(name);
                known.is_only_a_link_within &= is_link_within;
            }
            None => self.pending.push(Listed {
                folder,
                path,
                names: vec![name],
                metadata,
                is_subject,
                is_only_a_link_within: is_link_within,
            }),
        }
    }

    /// Reads one file, then the folders that `$ORIGIN` leads to from it, and from their files.
    fn read_around(&mut self, path: &Path) -> Result<()> {
        let path = if Image::open(path)?.has_interpreter() {
            path.canonicalize()?
        } else {
            std::path::absolute(path)?
        };
        let home = path.parent().unwrap_or(&path).canonicalize()?;
        let home = self.tree.folders.add(&home, String::new());
        self.add(home, path.clone(), path.metadata()?, true);
        self.read_pending()?;
        let mut next = 0;
        while let Some(file) = self.tree.files.get(next) {
            next += 1;
            for folder in self.tree.folders.add_reached_from(file) {
                self.list(folder, false)?;
            }
            self.read_pending()?;
        }
        Ok(())
    }

    fn read_pending(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        self.positions.clear();
        if pending.is_empty() {
            return Ok(());
        }
        let sizes: Vec<u64> = pending.iter().map(|listed| listed.metadata.len()).collect();
        let inspections = parallel::largest_first(parallel::readers(), &sizes, |(), position| {
            let listed = &pending[position];
            let names: Vec<&str> = listed.names.iter().map(String::as_str).collect();
            inspect(&listed.path, &names)
        });
        for (listed, inspection) in pending.into_iter().zip(inspections) {
            let (folder, names) = (listed.folder, listed.names.clone());
            let shown = self.tree.folders.show(folder, &names[0]);
            let inspection = inspection.with_context(|| format!("cannot read {shown}"))?;
            let candidate = self.keep(listed, shown, inspection)?;
            for name in names {
                self.tree.add_name(folder, &name, candidate.clone());
            }
        }
        Ok(())
    }

    /// Records a file, or what is wrong with it.
    fn keep(&mut self, listed: Listed, shown: String, inspection: Inspection) -> Result<Candidate> {
        let (loadable, cpu, is_program) = match inspection {
            Inspection::Loadable {
                loadable,
                cpu,
                is_program,
            } => (loadable, cpu, is_program),
            other => {
                match &other {
                    _ if !listed.is_subject => {}
                    Inspection::Broken(reason) => {
                        self.faults.findings.insert(unreadable(&shown, reason));
                    }
                    Inspection::Misnamed(reason) => self
                        .misnamed
                        .push((listed.folder, unreadable(&shown, reason))),
                    Inspection::Static(cpu) => {
                        self.other_targets.push((shown, cpu.name().to_owned()))
                    }
                    Inspection::OtherHost(identity) => {
                        self.other_targets.push((shown, identity.target()))
                    }
                    _ => {}
                }
                return Ok(match other {
                    Inspection::OtherHost(identity) | Inspection::Device(identity) => {
                        Candidate::Foreign(identity.target())
                    }
                    _ => Candidate::Unloadable,
                });
            }
        };
        // The kernel resolves a link to a program, whose `$ORIGIN` is then where it really is.
        if is_program && listed.is_only_a_link_within {
            return Ok(Candidate::Unloadable);
        }
        let soname = loadable.tables.soname();
        let path = match soname
            .as_ref()
            .filter(|soname| listed.names.contains(soname))
        {
            Some(soname) => self.tree.folders.show(listed.folder, soname),
            None => shown,
        };
        Ok(Candidate::File(self.tree.add_file(File {
            path,
            on_disk: listed.path,
            folder: listed.folder,
            names: listed.names,
            inode: (listed.metadata.dev(), listed.metadata.ino()),
            has_twin: false,
            size: listed.metadata.len(),
            may_be_executed: listed.metadata.mode() & 0o111 != 0,
            cpu,
            is_subject: listed.is_subject,
            is_program,
            soname,
            dependencies: loadable.dependencies(),
            search: SearchPath::default(),
            loadable,
        })))
    }

    fn finish(mut self, options: &Options) -> (Tree, Faults) {
        let tree = &mut self.tree;
        let mut counts: HashMap<Inode, usize> = HashMap::new();
        for file in &tree.files {
            *counts.entry(file.inode).or_default() += 1;
        }
        tree.folders.link_variants();
        for file in &mut tree.files {
            file.search = SearchPath::of(file, &tree.folders, !tree.is_one_file);
            file.has_twin = counts[&file.inode] > 1;
        }
        let subjects = || tree.files.iter().filter(|file| file.is_subject);
        let most = if 2 * subjects().filter(|file| file.cpu == Cpu::Aarch64).count()
            > subjects().count()
        {
            Cpu::Aarch64
        } else {
            Cpu::X86_64
        };
        let cpu = options.cpu.unwrap_or(most);
        let targets = subjects().map(|file| (file.path.clone(), file.cpu.name().to_owned()));
        self.other_targets.extend(targets);
        for (path, target) in self
            .other_targets
            .iter()
            .filter(|(_, target)| target != cpu.name())
        {
            let message = format!("is built for {target}, not {}", cpu.name());
            self.faults
                .findings
                .insert(Finding::new(Kind::WrongCpu, path, cpu.name(), message));
        }
        tree.cpu = cpu;
        // A file that is only named like a library was meant to be a library, unless it lies among data or debug information.
        let with_libraries: HashSet<Folder> = tree.files.iter().map(|file| file.folder).collect();
        for (folder, finding) in self.misnamed {
            let is_data = layout::data_root(&options.rules, &finding.file).is_some()
                || finding.file.split('/').any(|name| name.ends_with("debug"));
            if with_libraries.contains(&folder) || !is_data {
                self.faults.findings.insert(finding)
            } else {
                self.faults.hints.insert(finding)
            };
        }
        (self.tree, self.faults)
    }
}

fn unreadable(shown: &str, reason: &str) -> Finding {
    Finding::new(
        Kind::Unreadable,
        shown,
        "",
        format!("cannot be loaded: {reason}"),
    )
}

/// As a need's name is read, so that the two match only if their bytes do.
fn name_of(path: &Path) -> String {
    text::of_name(path.file_name().unwrap_or_default().as_encoded_bytes())
}
