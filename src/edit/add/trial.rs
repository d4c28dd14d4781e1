//! Tries out further roots, without touching the manifest or the lock.

use anyhow::Result;

use crate::apt::Relation;
use crate::lock::packages::{self, Notes, Offered};
use crate::lock::{Stage, scan};
use crate::model::{Artifact, Kind, Lock, Rules};
use crate::sdk::release::Release;

/// Solves the manifest with further roots.
#[derive(Clone, Copy)]
pub struct Solver<'a> {
    pub stage: &'a Stage<'a>,
    pub offered: &'a Offered,
    pub release: Option<&'a dyn Release>,
    pub rules: &'a Rules,
    pub arch: &'a str,
}

impl Solver<'_> {
    pub fn solve(&self, roots: &[Relation]) -> Result<Vec<Artifact>> {
        let mut manifest = self.stage.manifest.clone();
        manifest
            .packages
            .extend(roots.iter().map(Relation::to_string));
        let stage = Stage {
            manifest: &manifest,
            ..*self.stage
        };
        self.offered.solve(
            &stage,
            self.release,
            self.arch,
            Default::default(),
            &mut Notes::default(),
        )
    }

    /// The scanned lock of this arch, which is only for looking at.
    pub fn lock(&self, roots: &[Relation]) -> Result<Lock> {
        let previous = &self.stage.previous.lock;
        let mut lock = Lock {
            artifacts: self.solve(roots)?,
            ..Lock::default()
        };
        packages::find_sha256_hashes(self.stage, &mut lock.artifacts)?;
        scan::carry_over(&mut lock, previous);
        scan::complete(self.stage.client, &mut lock, self.rules)?;
        // A wheel or an archive may supply libraries too, and stays whatever packages are added.
        let others = previous
            .suppliers()
            .filter(|other| other.kind != Kind::Deb && other.arch == self.arch);
        lock.artifacts.extend(others.cloned());
        lock.sort();
        lock.set_manifest(self.stage.manifest);
        Ok(lock)
    }

    /// What a manifest should list for a locked package's libraries to be in the runtime.
    pub fn root_for(&self, package: &Artifact) -> Option<Relation> {
        let name = match self.release {
            Some(release) => release.root_for(&package.name)?,
            None => package.name.clone(),
        };
        (package.kind == Kind::Deb && !package.is_root()).then(|| Relation::any(name))
    }

    /// Keeps a root from breaking the manifest's other arches, if one of them cannot have it.
    pub fn limit_to_own_arch(&self, root: &mut Relation) {
        let mut others = self
            .stage
            .manifest
            .arches
            .iter()
            .filter(|arch| *arch != self.arch);
        if others.any(|arch| {
            Solver { arch, ..*self }
                .solve(std::slice::from_ref(root))
                .is_err()
        }) {
            root.arches = vec![self.arch.into()];
        }
    }
}
