//! The hub: the one repository that users name, written from the lock alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;

use super::{Reply, wheels};
use crate::bundle::{Catalog, Plan};
use crate::emit::{BuildFile, Target};
use crate::lock::Lock;
use crate::manifest::Manifest;
use crate::report::{self, with_hint};
use crate::text::{nearest, quoted};
use crate::vendor::runtime::{rules, stem};

mod labels;
mod packages;
mod runtime;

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

    fn lock_target(&self) -> Target {
        let unavailable = |message: &str| self.labels.unavailable("lock", message);
        match &self.manifest {
            None => unavailable(&format!(
                "there is no manifest to lock; {}",
                self.lock_command()
            )),
            Some(manifest) if manifest.in_main_repository && self.lock.in_main_repository => {
                let launcher = self.labels.rule("launchers.bzl", "lock_launcher", "lock");
                launcher
                    .attr("lock", self.lock.shown.as_str())
                    .attr("manifest", manifest.shown.as_str())
            }
            Some(_) => {
                unavailable("this lock belongs to another module; run `:lock` in that module")
            }
        }
    }

    /// Why the lock may not be used, if it may not.
    fn objection(
        &self,
        manifest: &Result<Option<Manifest>>,
        lock: &Result<Option<Lock>>,
    ) -> Option<String> {
        let (name, remedy) = (&self.lock.shown, self.lock_command());
        let cause = match (manifest, lock) {
            (Err(error), _) | (_, Err(error)) => {
                return Some(format!("{}\n\nThen {remedy}.", report::explain(error)));
            }
            (_, Ok(None)) => format!("{name} is missing or empty"),
            // A rules_distroless lock has no manifest to be stale against.
            (Ok(Some(manifest)), Ok(Some(lock))) if lock.manifest.is_some() => {
                format!("{name} is stale: {}", lock.staleness(manifest)?)
            }
            _ => return None,
        };
        Some(with_hint(cause, remedy).to_string())
    }

    /// Every name that users may be depending on, failing with `message`.
    fn unavailable_folders(&self, manifest: &Manifest, lock: &Lock, message: &str) -> Folders {
        let locked = lock.manifest.clone().unwrap_or_default();
        let roots = manifest
            .packages
            .iter()
            .filter_map(|root| root.split([' ', '(', '[', ':', '|']).next());
        let names = lock.packages.iter().map(|package| package.name.as_str());
        let names = names.chain(
            manifest
                .package
                .keys()
                .chain(&self.expose)
                .map(String::as_str),
        );
        let mut folders = Folders::new();
        for package in names.chain(roots).collect::<BTreeSet<_>>() {
            let targets = &packages::names(manifest, package) | &packages::names(&locked, package);
            folders.insert(package.to_owned(), self.all_unavailable(targets, message));
        }
        let top = self.unavailable_runtime(lock, folders.keys(), message);
        for (wheel, targets) in wheels::hub_names([manifest, &locked]) {
            folders.insert(wheel.to_owned(), self.all_unavailable(targets, message));
        }
        folders.insert(String::new(), top);
        folders
    }

    fn all_unavailable<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        message: &str,
    ) -> Vec<Target> {
        names
            .into_iter()
            .map(|name| self.labels.unavailable(name, message))
            .collect()
    }

    /// Where the libraries are unknown, it guesses their names from the vendors' and the packages'.
    fn unavailable_runtime<'a>(
        &self,
        lock: &Lock,
        packages: impl Iterator<Item = &'a String>,
        message: &str,
    ) -> Vec<Target> {
        let scanned = lock.packages.iter().flat_map(|package| &package.contents);
        let sonames = scanned
            .flat_map(|contents| &contents.libraries)
            .map(|lib| lib.soname.as_str());
        let mut names: BTreeSet<&str> = runtime::library_names(&sonames.collect())
            .into_values()
            .collect();
        let known = rules().dlopen.iter().map(|rule| &rule.by);
        let known = known
            .chain(rules().data.iter().flat_map(|rule| &rule.by))
            .map(|name| stem(name));
        let guesses = known.chain(packages.map(String::as_str));
        names.extend(guesses.map(|name| name.strip_prefix("lib").unwrap_or(name)));
        names.extend(runtime::FIXED_NAMES.into_iter().chain([runtime::SPARE]));
        names.retain(|name| !["", "lock"].contains(name));
        self.all_unavailable(names, message)
    }

    fn runtime_targets(&self, manifest: &Manifest, lock: &Lock) -> Result<Vec<Target>> {
        let arches: BTreeSet<&str> = lock
            .packages
            .iter()
            .map(|package| package.arch.as_str())
            .collect();
        if arches.is_empty() {
            return Err(with_hint(
                "no package is locked",
                "add one to `packages` in the manifest",
            ));
        }
        let mut plans = Vec::new();
        for arch in arches {
            let catalog = Catalog::new(lock, arch, &manifest.runtime).ok_or_else(|| {
                let name = &self.lock.shown;
                with_hint(
                    format!("{name} does not say which libraries its packages have"),
                    self.lock_command(),
                )
            })?;
            plans.push((arch, Plan::new(catalog, arch)?));
        }
        let sonames = plans
            .iter()
            .flat_map(|(_, plan)| plan.linkable())
            .map(|(soname, _)| soname);
        let names = runtime::library_names(&sonames.collect());
        let labels = &self.labels;
        let per_arch = plans.iter().map(|(arch, plan)| {
            Ok((
                *arch,
                runtime::Writer {
                    labels,
                    manifest,
                    plan,
                    arch,
                }
                .targets(&names)?,
            ))
        });
        let mut targets = labels.per_cpu(per_arch.collect::<Result<_>>()?);
        targets.extend(runtime::shared_targets(labels));
        runtime::write_lock_copy(lock)?;
        Ok(targets)
    }

    fn folders(&self, lock: &Lock, warnings: &mut Vec<String>) -> Folders {
        let manifest = lock.manifest.clone().unwrap_or_default();
        let mut arches: BTreeMap<&str, Vec<(&str, Vec<Target>)>> = BTreeMap::new();
        for package in &lock.packages {
            let (name, arch) = package.key();
            let targets = packages::targets(&self.labels, &manifest, name, arch);
            arches.entry(name).or_default().push((arch, targets));
        }
        let mut folders: Folders = arches
            .into_iter()
            .map(|(name, of)| (name.to_owned(), self.labels.per_cpu(of)))
            .collect();
        folders.extend(wheels::hub_packages(&self.labels, &manifest, &lock.wheels));

        for name in self.expose.iter().chain(manifest.package.keys()) {
            if !folders.contains_key(name) {
                let message = self.not_locked(name, lock).to_string();
                folders.insert(
                    name.clone(),
                    self.all_unavailable(packages::names(&manifest, name), &message),
                );
                warnings.push(message);
            }
        }
        let top = self
            .runtime_targets(&manifest, lock)
            .unwrap_or_else(|error| {
                self.unavailable_runtime(lock, folders.keys(), &report::explain(&error))
            });
        folders.insert(String::new(), top);
        folders
    }

    fn not_locked(&self, name: &str, lock: &Lock) -> anyhow::Error {
        let near = nearest(
            name,
            lock.packages.iter().map(|package| package.name.as_str()),
            3,
        );
        let or_rename = match near.is_empty() {
            true => String::new(),
            false => format!(", or did you mean {}?", quoted(near)),
        };
        with_hint(
            format!(
                "`{name}` is exposed or has targets, but is not in {}",
                self.lock.shown
            ),
            format!("add it to `packages`{or_rename}"),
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
        crate::manifest::targets::validate_name(name)
            .map_err(|_| anyhow!("`{name}` is not a package's name"))
            .context("cannot use `expose`")?;
    }
    let manifest = request
        .manifest
        .as_ref()
        .map(|file| Manifest::load(&file.path))
        .transpose();
    let lock = Lock::load(&request.lock.path);
    let mut reply = Reply::default();
    let mut folders = match (request.objection(&manifest, &lock), lock) {
        (None, Ok(Some(lock))) => request.folders(&lock, &mut reply.warnings),
        (objection, lock) => {
            let message = objection.unwrap_or_default();
            let (manifest, lock) = (manifest.ok().flatten(), lock.ok().flatten());
            let folders = request.unavailable_folders(
                &manifest.unwrap_or_default(),
                &lock.unwrap_or_default(),
                &message,
            );
            reply.warnings.push(message);
            folders
        }
    };
    folders
        .entry(String::new())
        .or_default()
        .push(request.lock_target());
    for package in &request.expose {
        request.write_exposed(package, &folders[package])?;
    }
    for (folder, targets) in folders {
        BuildFile::from_iter(targets).write(&Path::new(".").join(folder))?;
    }
    Ok(reply)
}
