//! Where the launcher's files are, and where the program's are.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::hip::RUNTIME_LIBRARY;
use crate::runtime::GENERATED_PREFIX;

pub struct Runfiles {
    own: PathBuf,
    /// The bundle whose `bin` folder the program is in.
    bundle: Option<PathBuf>,
    /// The runfiles of the program, and then the launcher's. Under `bazel test` they are one tree.
    trees: Vec<PathBuf>,
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned())
}

/// Only a runtime of ours has a library that we generate.
fn is_runtime(folder: &Path) -> bool {
    names_in(&folder.join("lib")).any(|name| name.starts_with(GENERATED_PREFIX))
}

impl Runfiles {
    /// Under `bazel run @hub//:run -- PROGRAM`, it also returns to the folder where that was typed.
    pub fn find(own: &Path, command: &[OsString]) -> Result<Self> {
        let context = || format!("cannot find the runfiles at {}", own.display());
        let own = own.canonicalize().with_context(context)?;
        let current = env::current_dir().context("cannot find the current folder")?;
        if let Some(folder) = env::var_os("BUILD_WORKING_DIRECTORY")
            && current.starts_with(&own)
            && env::var_os("TEST_SRCDIR").is_none()
        {
            env::set_current_dir(&folder)
                .with_context(|| format!("cannot enter {}", folder.display()))?;
        }
        // The program need not come first, since `env`, `sh` or `gdb` may start it.
        let paths = command
            .iter()
            .filter_map(|word| std::path::absolute(word).ok());
        let paths: Vec<PathBuf> = paths.filter(|path| path.is_file()).collect();
        let beside = paths
            .iter()
            .map(|path| path.with_added_extension("runfiles"));
        let around = (current.ancestors())
            .filter(|folder| folder.extension().is_some_and(|it| it == "runfiles"));
        let mut trees: Vec<PathBuf> = beside.chain(around.map(Path::to_owned)).collect();
        trees.push(own.clone());
        trees.retain(|tree| tree.is_dir());
        trees.dedup();
        let mut bundles = paths.iter().filter_map(|path| path.ancestors().nth(2));
        Ok(Self {
            own,
            bundle: bundles
                .find(|folder| is_runtime(folder))
                .map(Path::to_owned),
            trees,
        })
    }

    pub fn own(&self, path: &Path) -> PathBuf {
        self.own.join(path)
    }

    /// The program's runtime: its bundle, else the hub's in its runfiles, else the launcher's.
    pub fn runtime(&self, of_hub: &Path) -> PathBuf {
        let in_trees = self.trees.iter().map(|tree| tree.join(of_hub));
        let mut places = self.bundle.iter().cloned().chain(in_trees);
        (places.find(|place| place.is_dir())).unwrap_or_else(|| self.own(of_hub))
    }

    /// The hubs whose HIP the program carries. `of_hub` is the path of one hub's runtime.
    pub fn hubs_with_hip(&self, of_hub: &Path) -> BTreeSet<String> {
        let lib: PathBuf = of_hub.iter().skip(1).chain(["lib".as_ref()]).collect();
        let repositories = self.trees.iter().take(1).flat_map(|tree| names_in(tree));
        let has_hip = |name: &String| {
            names_in(&self.trees[0].join(name).join(&lib))
                .any(|file| file.starts_with(RUNTIME_LIBRARY))
        };
        // A canonical name ends in the one that users know.
        let known_as =
            |name: String| format!("@{}", name.rsplit(['+', '~']).next().unwrap_or(&name));
        repositories.filter(has_hip).map(known_as).collect()
    }

    /// The folders that hold all that the program was given.
    pub fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.bundle.iter().chain(&self.trees)
    }
}
