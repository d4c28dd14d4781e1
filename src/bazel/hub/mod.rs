//! The hub: the one repository that users name, written from the lock alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;

use super::build_file::{BuildFile, Target};
use super::{Reply, wheels};
use crate::model::lock::encoding_fault;
use crate::model::{Arch, Lock, Manifest, Rules};
use crate::report::{self, with_hint};
use crate::runtime::PartKey;

use crate::runtime::{Catalog, Plan};
use crate::sdk;

mod closures;
mod hip;
mod labels;
mod launchers;
mod packages;
mod parts;
mod runtime;
mod sdk_folder;
mod unavailable;

pub use labels::Labels;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    labels: Labels,
    manifest: Option<UserFile>,
    lock: UserFile,
    expose: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UserFile {
    path: PathBuf,
    /// Relative to the root of its repository.
    shown: String,
    in_main_repository: bool,
}

/// Each folder's targets. The top folder's name is empty.
pub type Folders = BTreeMap<String, Vec<Target>>;

enum State {
    Usable(Lock),
    /// The files are as much as could be read, to learn which targets must explain the reason.
    Unusable {
        reason: String,
        manifest: Box<Manifest>,
        lock: Lock,
    },
}

/// One arch's plan, and the keys that its runtime starts from.
type ArchPlan<'a> = (&'a str, Plan<'a>, Vec<PartKey>);

impl Request {
    fn lock_command(&self) -> String {
        match self.manifest {
            Some(_) => format!("run `bazel run @{}//:lock`", self.labels.hub),
            None => format!(
                "write a manifest with `accel-repo import`, pass it to `install` as `manifest`, \
                 and run `bazel run @{}//:lock`",
                self.labels.hub
            ),
        }
    }

    /// The target that runs the command of the same name on the manifest and the lock.
    fn launcher(&self, command: &str) -> Target {
        let unavailable = |message: &str| self.labels.unavailable(command, message);
        match &self.manifest {
            None => unavailable(&format!(
                "there is no manifest to lock; {}",
                self.lock_command()
            )),
            Some(manifest) if manifest.in_main_repository && self.lock.in_main_repository => {
                let launcher = self.labels.rule("launchers.bzl", "lock_launcher", command);
                launcher
                    .attr("command", command)
                    .attr("lock", self.lock.shown.as_str())
                    .attr("manifest", manifest.shown.as_str())
            }
            Some(_) => {
                unavailable("this lock belongs to another module; run `:lock` in that module")
            }
        }
    }

    /// Reads both files. What is wrong with either is a state of the hub, not a failure of the rule.
    fn read(&self) -> State {
        let (name, remedy) = (&self.lock.shown, self.lock_command());
        let manifest = self
            .manifest
            .as_ref()
            .map(|file| Manifest::load(&file.path, sdk::normalise));
        let (manifest, lock) = (manifest.transpose(), Lock::load(&self.lock.path));
        let outdated = |cause: String| report::explain(&with_hint(cause, &remedy));
        let reason = match (&manifest, &lock) {
            (Err(error), _) | (_, Err(error)) => {
                Some(format!("{}\n\nThen {remedy}.", report::explain(error)))
            }
            (_, Ok(None)) => Some(outdated(format!("{name} is missing or empty"))),
            (Ok(manifest), Ok(Some(lock))) => {
                let cause = encoding_fault(&self.lock.path).or_else(|| match manifest {
                    // A rules_distroless lock has no manifest to be stale against.
                    Some(manifest) if lock.manifest.is_some() => lock.staleness(manifest),
                    _ => lock.defect(),
                });
                cause.map(|cause| outdated(format!("{name} is stale: {cause}")))
            }
        };
        // `reason` holds any error of these two.
        let lock = lock.unwrap_or_default().unwrap_or_default();
        let manifest = Box::new(manifest.unwrap_or_default().unwrap_or_default());
        match reason {
            Some(reason) => State::Unusable {
                reason,
                manifest,
                lock,
            },
            None => State::Usable(lock),
        }
    }

    /// An error here is a fault of the lock or the manifest, which the runtime's targets then report.
    fn plans<'a>(&self, lock: &'a Lock, rules: &'a Rules) -> Result<Vec<ArchPlan<'a>>> {
        let mut arches: BTreeSet<&str> = lock
            .suppliers()
            .map(|package| package.arch.as_str())
            .collect();
        if arches.is_empty() {
            return Err(with_hint(
                "no package is locked",
                "add one to `packages` in the manifest",
            ));
        }
        // An arch that can have no runtime must not take the others' with it.
        if arches.iter().any(|arch| Arch::named(arch).cpu.is_some()) {
            arches.retain(|arch| Arch::named(arch).cpu.is_some());
        }
        let plan = |arch| {
            let catalog = Catalog::new(lock, arch, rules).ok_or_else(|| {
                let name = &self.lock.shown;
                with_hint(
                    format!("{name} does not say which libraries its packages have"),
                    self.lock_command(),
                )
            })?;
            let plan = Plan::new(catalog, arch)?;
            let roots = plan.roots()?;
            Ok((arch, plan, roots))
        };
        arches.into_iter().map(plan).collect()
    }

    fn runtime_targets(&self, manifest: &Manifest, plans: &[ArchPlan]) -> Result<Vec<Target>> {
        let linkable = plans
            .iter()
            .flat_map(|(_, plan, _)| plan.catalog.linkable());
        let names = runtime::library_names(&linkable.collect());
        let labels = &self.labels;
        let per_arch = plans.iter().map(|(arch, plan, roots)| {
            let writer = runtime::Writer {
                labels,
                manifest,
                plan,
                arch,
                roots,
            };
            Ok((*arch, writer.targets(&names)?))
        });
        let mut targets = labels.per_cpu(per_arch.collect::<Result<_>>()?);
        targets.extend(runtime::shared_targets(labels));
        // The target of a library named `libsdk.so` keeps its name.
        if targets
            .iter()
            .all(|target| target.name() != sdk_folder::NAME)
        {
            targets.extend(sdk_folder::targets(labels, plans.iter().map(|plan| plan.0)));
        }
        Ok(targets)
    }

    fn folders(&self, lock: &Lock, warnings: &mut Vec<String>) -> Result<Folders> {
        let manifest = packages::manifest_with_full_names(lock);
        let mut arches: BTreeMap<&str, Vec<(&str, Vec<Target>)>> = BTreeMap::new();
        for package in lock
            .artifacts
            .iter()
            .filter(|artifact| artifact.wheel().is_none())
        {
            let (name, _, arch) = package.key();
            let targets = packages::targets(&self.labels, &manifest, name, arch);
            arches.entry(name).or_default().push((arch, targets));
        }
        let mut folders: Folders = arches
            .into_iter()
            .map(|(name, of)| (name.to_owned(), self.labels.per_cpu(of)))
            .collect();
        for (short, full) in sdk::short_names(lock) {
            let aliases = packages::aliases(&manifest, &short, &full);
            folders.insert(short, aliases);
        }
        folders.extend(wheels::hub_packages(&self.labels, &manifest, lock));

        for name in self.expose.iter().chain(manifest.package.keys()) {
            if !folders.contains_key(name) {
                let message = report::explain(&self.not_locked(name, lock));
                folders.insert(
                    name.clone(),
                    self.all_unavailable(packages::names(&manifest, name), &message),
                );
                warnings.push(message);
            }
        }
        let rules = sdk::rules(&manifest.runtime);
        let top = match self.plans(lock, &rules) {
            Ok(plans) => {
                runtime::write_lock_copy(lock)?;
                folders.extend([launchers::python_folder(&self.labels)]);
                self.runtime_targets(&manifest, &plans)?
            }
            Err(fault) => {
                let names = folders.keys().chain(&manifest.runtime.programs);
                self.unavailable_runtime(lock, names, &report::explain(&fault))
            }
        };
        folders.insert(String::new(), top);
        Ok(folders)
    }

    fn not_locked(&self, name: &str, lock: &Lock) -> anyhow::Error {
        report::with_guess(
            format!(
                "`{name}` is exposed or has targets, but is not in {}",
                self.lock.shown
            ),
            crate::text::did_you_mean(name, lock.names()),
            "add it to `packages`",
        )
    }

    /// The BUILD file of the repository that offers a package under its bare name.
    fn write_exposed(&self, package: &str, targets: &[Target]) -> Result<()> {
        let alias = |name: &str, actual: &str| {
            Target::native("alias", name).attr(
                "actual",
                format!("@{}//{package}:{actual}", self.labels.hub),
            )
        };
        let mut build: BuildFile = targets
            .iter()
            .map(|target| alias(target.name(), target.name()))
            .collect();
        let repository = super::repository_name(package);
        if targets.iter().all(|target| target.name() != repository) {
            build.push(alias(&repository, package));
        }
        build.write_as(&Path::new("_exposed").join(format!("{package}.bazel")))
    }
}

/// Never fails for the state of the manifest or the lock: `:lock` must exist to repair it.
pub fn answer(request: Request) -> Result<Reply> {
    for name in &request.expose {
        crate::model::manifest::targets::validate_name(name)
            .map_err(|_| anyhow!("`{name}` is not a package's name"))
            .context("cannot use `expose`")?;
    }
    let mut reply = Reply::default();
    let mut folders = match request.read() {
        State::Usable(lock) => {
            let mut folders = request.folders(&lock, &mut reply.warnings)?;
            hip::add_toolchain(&request.labels, Ok(&lock), &mut folders);
            folders
        }
        State::Unusable {
            reason,
            manifest,
            lock,
        } => {
            let mut folders = request.unavailable_folders(&manifest, &lock, &reason);
            hip::add_toolchain(&request.labels, Err(&reason), &mut folders);
            reply.warnings.push(reason);
            folders
        }
    };
    let top = folders.entry(String::new()).or_default();
    top.push(request.launcher("lock"));
    // The target of a library named `libadd.so` keeps its name.
    if top.iter().all(|target| target.name() != "add") {
        top.push(request.launcher("add"));
    }
    for package in &request.expose {
        request.write_exposed(package, &folders[package])?;
    }
    for (folder, targets) in folders {
        BuildFile::from_iter(targets).write(&Path::new(".").join(folder))?;
    }
    Ok(reply)
}
