//! Proves that a directory of libraries will load, by reading files only.
//!
//! `walk` reads the files into a `tree`. `load` starts or opens each in a model of glibc's `loader`,
//! and `link` binds it there. `files`, `dlopen`, `kernels` and `headers` add what binding does not show, and
//! `conclude` makes the `verdict`.

mod conclude;
mod dlopen;
mod files;
mod graph;
mod headers;
mod inspect;
mod kernels;
mod link;
mod load;
mod loader;
mod optional;
mod render;
mod requirements;
mod search;
mod supply;
mod symbols;
mod tree;
mod verdict;
mod walk;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

pub use graph::Graph;
pub use verdict::Verdict;

use crate::elf::Cpu;
use crate::gpu;
use crate::model::allow::Allowance;
use crate::model::ceiling::Version;
use crate::model::manifest::targets::Runtime;
use crate::model::{Lock, Rules};
use crate::report::with_hint;
use crate::runtime::host::{Host, Table};
use requirements::{HostNeeds, Requirement};
use tree::{Id, Tree};
use verdict::{Finding, Need};

/// What the bundle is held to.
#[derive(Default)]
pub struct Options {
    /// By default, that of most files.
    pub cpu: Option<Cpu>,
    pub gpu_targets: Vec<String>,
    pub host: Host,
    pub rules: Rules,
    pub max_glibc: Option<Version>,
    pub max_glibcxx: Option<Version>,
    pub allow: Vec<Allowance>,
    /// Folders that search paths may lead to. Their files are checked only as far as they are loaded.
    pub further_folders: Vec<PathBuf>,
    /// The files are only a part of the lock's runtime, so nothing is said of what they leave out.
    pub is_part: bool,
    /// Where to look for the package that would meet a need.
    pub lock: Option<Lock>,
    /// The name of the Bazel repository that the lock belongs to, for the commands in remedies.
    pub hub: Option<String>,
}

impl Options {
    /// What the lock's manifest asks for. `rules` makes the SDKs' rules with the manifest's own.
    pub fn for_lock(lock: Option<Lock>, rules: impl FnOnce(&Runtime) -> Rules) -> Result<Self> {
        let manifest = lock
            .as_ref()
            .and_then(|lock| lock.manifest.clone())
            .unwrap_or_default();
        let runtime = &manifest.runtime;
        Ok(Self {
            gpu_targets: manifest
                .gpu_targets()
                .iter()
                .map(|target| gpu::normalise(target))
                .collect::<Result<_>>()?,
            host: Host::of(runtime),
            rules: rules(runtime),
            max_glibc: runtime.glibc_ceiling()?,
            max_glibcxx: runtime.glibcxx_ceiling()?,
            allow: runtime.allow.clone(),
            lock,
            ..Self::default()
        })
    }
}

/// Checks a directory, or one file and what its search path leads to.
pub fn check(path: &Path, options: &Options) -> Result<Verdict> {
    let context = || format!("cannot check {}", path.display());
    let tree = walk::read(path, options).with_context(context)?;
    let is_empty = !tree.files.iter().any(|file| file.is_subject);
    // A lock may rightly yield no library; otherwise an empty folder is a mistyped path.
    ensure!(
        !is_empty
            || !tree.findings.is_empty()
            || options.lock.is_some()
            || !options.further_folders.is_empty(),
        with_hint(
            format!(
                "{} has no shared library or dynamically linked program",
                path.display()
            ),
            "give the folder of a bundle, or a library",
        )
    );
    let setting = Setting {
        tree: &tree,
        options,
        system: Table::new(tree.cpu),
    };
    let mut checker = Checker {
        setting: &setting,
        literals: dlopen::read_literals(&tree, &options.rules).with_context(context)?,
        data_folders: setting.data_folders(),
        standalone: HashMap::new(),
        opened_closed: HashSet::new(),
        findings: tree.findings.iter().cloned().collect(),
        hints: tree.hints.iter().cloned().collect(),
        requirements: BTreeSet::new(),
        host: HostNeeds::default(),
        needs: BTreeMap::new(),
    };
    checker.load_everything();
    checker.check_files();
    checker.check_kernels();
    checker.check_headers();
    let mut is_whole = !tree.is_one_file && !options.is_part && options.further_folders.is_empty();
    if is_whole {
        // A folder that has some library may be a part of the runtime, or no runtime at all.
        let is_part = tree.subjects().any(|id| {
            tree[id]
                .soname
                .as_ref()
                .is_some_and(|soname| setting.supplier(soname).is_some())
        });
        for finding in setting.absent_roots() {
            is_whole = false;
            if is_empty || is_part {
                checker.report(is_empty, finding);
            }
        }
    }
    Ok(checker.conclude(path, is_whole))
}

/// What stays the same throughout a check.
struct Setting<'a> {
    tree: &'a Tree,
    options: &'a Options,
    /// The host's glibc, libstdc++ and libgcc.
    system: Table,
}

/// What a check has learned so far.
struct Checker<'a> {
    setting: &'a Setting<'a>,
    literals: HashMap<Id, Rc<dlopen::Literals<'a>>>,
    data_folders: Vec<kernels::DataFolder>,
    standalone: HashMap<Id, load::Standalone>,
    /// The standalone libraries that were opened without a process.
    opened_closed: HashSet<Id>,
    findings: BTreeSet<Finding>,
    hints: BTreeSet<Finding>,
    requirements: BTreeSet<Requirement>,
    host: HostNeeds,
    /// Every file that was loaded, with what it needs and opens.
    needs: BTreeMap<Id, BTreeSet<Need>>,
}

impl Checker<'_> {
    fn record(&mut self, id: Id, link: link::Link) {
        self.findings.extend(link.findings);
        self.hints.extend(link.hints);
        self.requirements.extend(link.requirements);
        self.host.python |= link.uses_python;
        self.needs.entry(id).or_default();
        link.needs
            .into_iter()
            .for_each(|need| self.record_need(id, need));
    }

    fn record_need(&mut self, id: Id, need: Need) {
        // What a plugin can do without is not demanded of the host.
        if need.host && self.setting.options.host.supplies(&need.name) {
            self.host.libraries.insert(need.name.clone());
        }
        self.needs.entry(id).or_default().insert(need);
    }

    /// Records a finding, or a hint if the fault is not certain.
    fn report(&mut self, is_certain: bool, finding: Finding) {
        match is_certain {
            true => self.findings.insert(finding),
            false => self.hints.insert(finding),
        };
    }
}
