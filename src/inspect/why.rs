//! How a package came to be in a lock.

use std::collections::{BTreeSet, HashMap, VecDeque};

use anyhow::Result;

use crate::lock::previous::{names_package, not_locked};
use crate::model::Role;
use crate::model::{Artifact, Kind, Lock};
use crate::report;

/// Showing every root for every package takes a search from each of one or the other. Where those
/// would pass more dependencies than this, only the nearest root of each package is shown.
const MAX_WORK: usize = 1_000_000;
/// A longer chain loses the part furthest from the end that it was followed from.
const MAX_CHAIN: usize = 20;

/// For each package that `name` stands for, the shortest chain from each root that reaches it.
pub fn explain(lock: &Lock, name: &str) -> Result<String> {
    let mut out = String::new();
    let graph = Dependents::of(lock);
    let is_asked = |place: &usize| names_package(name, &graph.packages[*place].name);
    let asked: Vec<usize> = (0..graph.packages.len()).filter(is_asked).collect();
    for (place, chains) in asked.iter().zip(graph.chains(&asked)) {
        let package = graph.packages[*place];
        out += &format!("{} {} ({})\n", package.name, package.version, package.arch);

        if package.is_root() {
            out += "  is a root: the manifest or its release asks for it\n";
        } else if package.role == Role::BuildOnly {
            out += "  is there for the device compiler\n";
        } else if chains.is_empty() {
            out += "  no root depends on it by name\n";
        }
        for chain in chains {
            out += &format!("  {}\n", chain);
        }
    }
    let wheels = lock
        .wheels()
        .filter(|(wheel, _)| names_package(name, &wheel.name));
    for filename in BTreeSet::from_iter(wheels.map(|(_, file)| &file.filename)) {
        out += &format!("{filename}\n  is a [[wheel]] of the manifest\n");
    }
    for archive in lock
        .artifacts
        .iter()
        .filter(|artifact| artifact.kind == Kind::Archive && names_package(name, &artifact.name))
    {
        out += &format!(
            "{} ({})\n  is an [[archive]] of the manifest\n",
            archive.name, archive.arch
        );
    }
    if out.is_empty() {
        return Err(not_locked(name, lock.names()));
    }
    Ok(out)
}

/// The debs of a lock and the dependencies between them, by each one's place.
struct Dependents<'a> {
    packages: Vec<&'a Artifact>,
    needs: Vec<Vec<usize>>,
    users: Vec<Vec<usize>>,
}

/// What a breadth-first search reached.
struct Chains {
    /// The nearest first.
    order: Vec<usize>,
    steps: HashMap<usize, Step>,
}

#[derive(Clone, Copy)]
struct Step {
    previous: Option<usize>,
    start: usize,
    distance: usize,
}

impl Chains {
    fn new(starts: &[usize], edges: &[Vec<usize>]) -> Self {
        let first = |&start: &usize| {
            (
                start,
                Step {
                    previous: None,
                    start,
                    distance: 0,
                },
            )
        };
        let mut steps: HashMap<usize, Step> = starts.iter().map(first).collect();
        let (mut pending, mut order) = (VecDeque::from(starts.to_vec()), Vec::new());
        while let Some(place) = pending.pop_front() {
            let Step {
                start, distance, ..
            } = steps[&place];
            for &next in &edges[place] {
                steps.entry(next).or_insert_with(|| {
                    pending.push_back(next);
                    order.push(next);
                    Step {
                        previous: Some(place),
                        start,
                        distance: distance + 1,
                    }
                });
            }
        }
        Self { order, steps }
    }

    /// The names on the way from `end` back to the search's start; `None` if there is no way.
    fn path(&self, end: usize, packages: &[&Artifact]) -> Option<Vec<String>> {
        let last = self.steps.get(&end).filter(|step| step.distance > 0)?;
        let places = std::iter::successors(Some(end), |place| self.steps[place].previous);
        let names = places.map(|place| packages[place].name.clone());
        if last.distance <= MAX_CHAIN {
            return Some(names.collect());
        }
        let rest = [
            format!("({} more)", last.distance - MAX_CHAIN / 2),
            packages[last.start].name.clone(),
        ];
        Some(names.take(MAX_CHAIN / 2).chain(rest).collect())
    }
}

impl<'a> Dependents<'a> {
    fn of(lock: &'a Lock) -> Self {
        let packages: Vec<&Artifact> = lock.debs().collect();
        let (mut needs, mut users) = (
            vec![Vec::new(); packages.len()],
            vec![Vec::new(); packages.len()],
        );
        for (user, package) in packages.iter().enumerate() {
            for name in &package.depends {
                let key = (name.as_str(), "", package.arch.as_str());
                if let Ok(needed) = packages.binary_search_by_key(&key, |other| other.key()) {
                    needs[user].push(needed);
                    users[needed].push(user);
                }
            }
        }
        Self {
            packages,
            needs,
            users,
        }
    }

    /// For each of `asked`, its chains from the roots, the shortest first.
    fn chains(&self, asked: &[usize]) -> Vec<Vec<String>> {
        let is_root = |place: &usize| self.packages[*place].is_root();
        let edges: usize = self.needs.iter().map(Vec::len).sum();
        let is_affordable = |searches: usize| searches <= 4 || searches * edges <= MAX_WORK;
        if is_affordable(asked.len()) {
            let chains_to = |place: &usize| {
                let search = Chains::new(&[*place], &self.users);
                let roots = search.order.iter().copied().filter(is_root);
                let paths = roots.filter_map(|root| search.path(root, &self.packages));
                paths.map(|path| path.join(" -> ")).collect()
            };
            return asked.iter().map(chains_to).collect();
        }
        let roots: Vec<usize> = (0..self.packages.len()).filter(is_root).collect();
        let together = if is_affordable(roots.len()) {
            1
        } else {
            roots.len()
        };
        if together > 1 {
            report::note(
                "Showing only the nearest root of each package; name fewer to see every root",
            );
        }
        let searches: Vec<Chains> = (roots.chunks(together))
            .map(|starts| Chains::new(starts, &self.needs))
            .collect();
        let chains_to = |place: &usize| {
            let mut paths: Vec<Vec<String>> = (searches.iter())
                .filter_map(|search| search.path(*place, &self.packages))
                .collect();
            paths.sort_by_key(Vec::len);
            paths.iter_mut().for_each(|path| path.reverse());
            paths.iter().map(|path| path.join(" -> ")).collect()
        };
        asked.iter().map(chains_to).collect()
    }
}
