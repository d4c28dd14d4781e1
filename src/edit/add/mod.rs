//! `add --for`: the fewest packages that supply what some binaries need.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::apt::Relation;
use crate::limits::{SEARCH_PACKAGES, SEARCH_SIZE};
use crate::lock::finder::{Candidate, Candidates, Finder};
use crate::lock::{Stage, packages};
use crate::model::{Arch, Artifact};
use crate::report::with_hint;
use crate::sdk::release::Selection;
use crate::{sdk, text};

mod cover;
mod needs;
mod trial;

use needs::{Binaries, Gaps};
use trial::Solver;

#[derive(Default)]
pub struct Found {
    /// The roots to add, each with the libraries that it is there for.
    pub roots: Vec<(Relation, Vec<String>)>,
    /// Warnings about the libraries that are still missing.
    pub missing: Vec<String>,
}

/// Searches the sources of the stage's manifest, and changes nothing.
pub fn find(stage: &Stage, paths: &[PathBuf]) -> Result<Found> {
    let manifest = stage.manifest;
    let rules = sdk::rules(&manifest.runtime);
    let mut by_arch = BTreeMap::new();
    for (cpu, binaries) in needs::read(paths, &rules)? {
        let arch = Arch::normalise(cpu)?;
        let problem = format!("some of the files are for {arch}, which the manifest does not lock");
        ensure!(
            manifest.arches.contains(&arch),
            with_hint(problem, format!("add \"{arch}\" to `arches`"))
        );
        by_arch.insert(arch, binaries);
    }
    let release = stage.open_release()?;
    let offered = packages::open(stage, release.as_deref(), &[])?;
    let mut found = Found::default();
    for (arch, binaries) in &by_arch {
        let solver = Solver {
            stage,
            offered: &offered,
            release: release.as_deref(),
            rules: &rules,
            arch,
        };
        let mut chooser = Chooser {
            finder: Finder::new(
                stage.client,
                &rules,
                Candidates::new(&offered, solver.release, arch),
            )?,
            solver,
            binaries,
            roots: found.roots.iter().map(|(root, _)| root.clone()).collect(),
            refused: BTreeMap::new(),
        };
        let known = chooser.roots.len();
        chooser.choose()?;
        let gaps = chooser.bring_into_runtime()?;
        for (mut root, libraries) in chooser.drop_needless(known, &gaps)? {
            chooser.solver.limit_to_own_arch(&mut root);
            found.roots.push((root, libraries));
        }
        found.missing.extend(chooser.explain(&gaps));
    }
    Ok(found)
}

/// The work for one arch.
struct Chooser<'a> {
    solver: Solver<'a>,
    finder: Finder<'a>,
    binaries: &'a Binaries,
    roots: Vec<Relation>,
    /// The roots that must not be offered again, each with why it is of no use.
    refused: BTreeMap<String, String>,
}

impl<'a> Chooser<'a> {
    fn gaps(&self, roots: &[Relation]) -> Result<Gaps> {
        let Solver { arch, rules, .. } = self.solver;
        self.binaries.gaps(&self.solver.lock(roots)?, arch, rules)
    }

    /// Adds roots in rounds, because the libraries of one round's packages may need more.
    fn choose(&mut self) -> Result<()> {
        loop {
            let unmet = self.gaps(&self.roots)?.unmet;
            let names: Vec<&str> = unmet.keys().map(String::as_str).collect();
            let refused = self.refused.clone();
            let is_usable =
                |candidate: &Candidate| !refused.contains_key(&candidate.root.to_string());
            self.finder.scan_likely(&names, &is_usable)?;
            if !names.is_empty() && self.best_suppliers(&names).is_empty() {
                self.finder.scan_rest(&names, &is_usable)?;
            }
            let suppliers = self.best_suppliers(&names);
            if suppliers.is_empty() {
                return Ok(());
            }
            self.take_fewest(&suppliers);
        }
    }

    /// A runtime has a dependency's libraries only if a root's libraries need them. Where the files
    /// need another of them, that dependency becomes a root too.
    fn bring_into_runtime(&mut self) -> Result<Gaps> {
        let gaps = self.gaps(&self.roots)?;
        let roots = gaps
            .left_out
            .values()
            .filter_map(|package| self.solver.root_for(package));
        for root in roots {
            if !self.roots.contains(&root) {
                self.roots.push(root);
            }
        }
        self.gaps(&self.roots)
    }

    /// For each library that has any, the suppliers that are better than the rest and as good as each other.
    fn best_suppliers<'n>(&self, names: &[&'n str]) -> Vec<(&'n str, Candidate<'a>)> {
        let mut best = Vec::new();
        for &name in names {
            let mut ranked = self.finder.suppliers(name).to_vec();
            ranked.retain(|(_, candidate)| !self.refused.contains_key(&candidate.root.to_string()));
            let equals = ranked
                .chunk_by(|a, b| a.0 == b.0)
                .next()
                .unwrap_or_default();
            best.extend(
                equals
                    .iter()
                    .map(|(_, candidate)| (name, candidate.clone())),
            );
        }
        best
    }

    /// Adds the fewest of the suppliers that, with their dependencies, have all the libraries.
    /// If one cannot be locked, it only refuses that one, and the next round finds another.
    fn take_fewest(&mut self, suppliers: &[(&str, Candidate)]) {
        let roots: BTreeMap<String, &Candidate> = suppliers
            .iter()
            .map(|(_, candidate)| (candidate.root.to_string(), candidate))
            .collect();
        let mut sets = Vec::new();
        for candidate in roots.values() {
            let Some(closure) = self.try_with(candidate) else {
                return;
            };
            let names: BTreeSet<&String> = closure.iter().map(|package| &package.name).collect();
            let covered = suppliers.iter().filter(|(_, other)| {
                other.root == candidate.root
                    || (other.is_preferred && names.contains(&other.package.name))
            });
            let size = closure
                .iter()
                .filter_map(|package| package.size)
                .fold(0, u64::saturating_add);
            sets.push((covered.map(|(name, _)| *name).collect(), size));
        }
        let candidates: Vec<&Candidate> = roots.into_values().collect();
        let chosen = Vec::from_iter(
            cover::fewest(&sets)
                .into_iter()
                .map(|place| candidates[place]),
        );
        let together = (self.roots.iter()).chain(chosen.iter().map(|candidate| &candidate.root));
        let all_fit = chosen.iter().all(|candidate| candidate.is_preferred)
            && self
                .solver
                .solve(&Vec::from_iter(together.cloned()))
                .is_ok();
        for candidate in chosen {
            if all_fit || self.try_with(candidate).is_some() {
                self.roots.push(candidate.root.clone());
                let reason =
                    "the version that would be locked does not, or only outside its `strip_prefix`";
                self.refused
                    .insert(candidate.root.to_string(), reason.into());
            }
        }
    }

    /// What would be locked with one more root. If nothing could be, the root is refused.
    fn try_with(&mut self, candidate: &Candidate) -> Option<Vec<Artifact>> {
        let root = &candidate.root;
        let excluded = Selection {
            exclude: self.solver.stage.manifest.exclude.clone(),
            ..Selection::default()
        };
        let is_locked = |packages: Vec<Artifact>| {
            packages
                .iter()
                .any(|package| package.name == candidate.package.name)
        };
        let reason = if excluded.excludes(&candidate.package.name) || excluded.excludes(&root.name)
        {
            "`exclude` leaves that package to the host".into()
        } else if !candidate.is_preferred && self.solver.solve(&self.roots).is_ok_and(is_locked) {
            format!(
                "only in version {}, and another is locked",
                candidate.package.version
            )
        } else {
            match self
                .solver
                .solve(&[&self.roots, std::slice::from_ref(root)].concat())
            {
                Ok(packages) => return Some(packages),
                Err(_) => format!("it cannot be locked; `accel-repo add '{root}'` says why"),
            }
        };
        self.refused.insert(root.to_string(), reason);
        None
    }

    /// Drops the new roots that later ones made needless. Returns the rest, each with the libraries
    /// that would be missing without it. The first `known` roots are those of earlier arches.
    fn drop_needless(&self, known: usize, gaps: &Gaps) -> Result<Vec<(Relation, Vec<String>)>> {
        let (mut roots, Solver { arch, rules, .. }) = (self.roots.clone(), &self.solver);
        let only_through = (self.binaries).only_through(&self.solver.lock(&roots)?, arch, rules)?;
        let lost_without = |roots: &[Relation], place: usize| -> Result<Vec<String>> {
            if let Some(lost) = only_through.get(&roots[place].name) {
                return Ok(lost.clone());
            }
            let rest = self.gaps(&[&roots[..place], &roots[place + 1..]].concat())?;
            let left_out = rest
                .left_out
                .into_keys()
                .filter(|name| !gaps.left_out.contains_key(name));
            let lost = rest.unmet.into_keys().chain(left_out);
            Ok(lost.filter(|name| !gaps.unmet.contains_key(name)).collect())
        };
        for place in (known..roots.len()).rev() {
            if lost_without(&roots, place)?.is_empty() {
                roots.remove(place);
            }
        }
        (known..roots.len())
            .map(|place| Ok((roots[place].clone(), lost_without(&roots, place)?)))
            .collect()
    }

    fn explain(&self, gaps: &Gaps) -> Vec<String> {
        let (mut warnings, mut absent) = (Vec::new(), String::new());
        for (name, package) in &gaps.left_out {
            warnings.push(format!(
                "`{}` has {name}, but not where the runtime takes it from; list it under `include` in [runtime]",
                package.name
            ));
        }
        for (name, user) in &gaps.unmet {
            if let Some((_, candidate)) = self.finder.suppliers(name).first() {
                let reason = self
                    .refused
                    .get(&candidate.root.to_string())
                    .map_or("", String::as_str);
                warnings.push(format!(
                    "{name}, which {user} needs, stays missing: `{}` has it, but {reason}",
                    candidate.package.name
                ));
                continue;
            }
            absent += &format!("\n  {name}, which {user} needs");
            if let Some((package, other)) = self.finder.other_version(name) {
                absent += &format!("; `{package}` has {other}");
            }
            if let Some(advice) = self
                .solver
                .release
                .and_then(|release| release.why_absent(name))
            {
                absent += &format!("; {advice}");
            }
        }
        if absent.is_empty() {
            return warnings;
        }
        let Finder {
            skipped,
            unreadable,
            ..
        } = &self.finder;
        if let Some(first) = unreadable.first() {
            warnings.push(format!(
                "{} could not be read; the first: {first:#}",
                text::count(unreadable.len(), "package")
            ));
        }
        let mut hint = "add a [[source]] that has them, or list them under `host` in [runtime] if the host supplies them".to_owned();
        if !skipped.is_empty() {
            hint = format!(
                "the search left out {}; to go on, run it again, or set {} and {} higher",
                text::count(skipped.len(), "package"),
                SEARCH_PACKAGES.variable,
                SEARCH_SIZE.variable
            );
        }
        let subject = if skipped.is_empty() && unreadable.is_empty() {
            "no source has"
        } else {
            "no package that was searched has"
        };
        warnings.push(format!(
            "{subject} these for {}:{absent}\n\nhint: {hint}",
            self.solver.arch
        ));
        warnings
    }
}
