//! Turns the proof that there is no solution into a message.

use std::collections::HashSet;

use anyhow::{Error, Result};

use super::graph::{Graph, Id, Node};
use super::search::{Lesson, Obstacle, Proof};
use crate::apt::Relation;
use crate::report::with_hint;
use crate::text::did_you_mean;

/// How many candidates of one dependency are discussed.
const MAX_CANDIDATES: usize = 3;
const MAX_VERSIONS: usize = 8;
const MAX_INDENT: usize = 12;
const MAX_LINES: usize = 40;

enum Step {
    Say(String),
    /// Explain a lesson, on the assumption that a candidate is chosen if it had company.
    Explain(usize, Option<Id>),
}

/// A tree that leads from a root to each dependency that cannot be met.
pub fn explain(graph: &mut Graph, proof: &Proof) -> Result<Error> {
    let lessons = &proof.0;
    let mut lines = Vec::new();
    let mut hint = None;
    let mut told = HashSet::new();
    let mut pending = vec![(1, Step::Explain(lessons.len() - 1, None))];
    while let Some((depth, step)) = pending.pop() {
        let line = match step {
            Step::Say(line) => line,
            Step::Explain(number, assumed) => {
                let lesson = &lessons[number];
                let mut line = heading(graph, lesson, assumed);
                if !told.insert(number) {
                    line += " (see above)";
                } else if lesson.obstacles.is_empty() {
                    let wanted = &lesson.need().dependency.alternatives;
                    let offers = wanted.iter().map(|relation| on_offer(graph, relation));
                    let offers = offers.collect::<Result<Vec<_>>>()?;
                    line += &format!(", but {}", offers.join("; "));
                    if hint.is_none() {
                        hint = Some(remedy(graph, &wanted[0], lesson.owner.is_none())?);
                    }
                } else {
                    let steps = obstacles(graph, lesson).into_iter().rev();
                    pending.extend(steps.map(|step| (depth + 1, step)));
                }
                line
            }
        };
        lines.push("  ".repeat(depth.min(MAX_INDENT)) + &line);
    }
    if lines.len() > MAX_LINES {
        let middle = MAX_LINES / 2..lines.len() - MAX_LINES / 2;
        let note = format!("  [{} more lines]", middle.len());
        lines.splice(middle, [note]);
    }
    let root = &lessons[lessons.len() - 1].need().dependency;
    let (arch, tree) = (&graph.request.arch, lines.join("\n"));
    let clash = "drop or loosen one of these requests, or list one of the packages in `exclude`";
    Ok(with_hint(
        format!("cannot resolve `{root}` for {arch}\n{tree}"),
        hint.as_deref().unwrap_or(clash),
    ))
}

fn heading(graph: &Graph, lesson: &Lesson, assumed: Option<Id>) -> String {
    let dependency = &lesson.need().dependency;
    let claim = match lesson.owner {
        Some(owner) => format!("{} needs `{dependency}`", graph[owner]),
        None => format!("`{dependency}` is asked for"),
    };
    match assumed.filter(|id| Some(*id) != lesson.owner) {
        Some(id) => format!("with {}: {claim}", graph[id]),
        None => claim,
    }
}

fn obstacles(graph: &Graph, lesson: &Lesson) -> Vec<Step> {
    let candidates = &lesson.need().candidates;
    let step = |(&id, obstacle): (&Id, &Obstacle)| match *obstacle {
        Obstacle::Lesson(number) => Step::Explain(number, (candidates.len() > 1).then_some(id)),
        Obstacle::Rival(rival) => Step::Say(rivalry(graph, id, rival)),
        Obstacle::Pin => Step::Say(format!("{} is not the pinned version", graph[id])),
    };
    let pairs = candidates.iter().zip(&lesson.obstacles);
    let mut steps: Vec<Step> = pairs.take(MAX_CANDIDATES).map(step).collect();
    if candidates.len() > MAX_CANDIDATES {
        let more = candidates.len() - MAX_CANDIDATES;
        steps.push(Step::Say(format!("{more} more did not fit either")));
    }
    steps
}

pub fn rivalry(graph: &Graph, id: Id, rival: Id) -> String {
    let (node, rival) = (&graph[id], &graph[rival]);
    let declared = |a, b| {
        let relation = Node::conflict_with(a, b)?;
        Some(format!("{a} conflicts with {b}, through `{relation}`"))
    };
    let conflict = declared(node, rival).or_else(|| declared(rival, node));
    let conflict = conflict.filter(|_| node.name != rival.name);
    conflict.unwrap_or_else(|| format!("{node} would be a second version, beside {rival}"))
}

/// What there is under the name of a relation that nothing meets.
fn on_offer(graph: &mut Graph, relation: &Relation) -> Result<String> {
    let name = &relation.name;
    if !relation.is_native(&graph.request.arch) {
        return Ok(format!("`{relation}` is for another arch"));
    }
    let mut offers = Vec::new();
    for &id in &graph.providers(name)?.ids {
        let node = &graph[id];
        let identity = node.identities().find(|identity| identity.0 == name);
        offers.extend(identity.map(|(_, version)| match version {
            Some(version) if node.name == *name => version.to_string(),
            Some(version) => format!("{version} from `{}`", node.name),
            None => format!("no version from `{}`", node.name),
        }));
    }
    if offers.len() > MAX_VERSIONS {
        let more = offers.split_off(MAX_VERSIONS).len();
        offers.push(format!("and {more} more"));
    }
    if offers.is_empty() {
        return Ok(format!("no source has `{name}`"));
    }
    Ok(format!("`{name}` is on offer as {}", offers.join(", ")))
}

fn remedy(graph: &mut Graph, relation: &Relation, is_root: bool) -> Result<String> {
    let (catalog, name, arch) = (graph.catalog, &relation.name, &graph.request.arch);
    let exists = !graph.providers(name)?.ids.is_empty();
    let elsewhere = catalog.arches_of(name).join(" ");
    let mut hint = format!("add a source that has `{relation}`");
    if !is_root {
        hint += &format!(", or list `{name}` in `exclude` if the host supplies it");
    } else if exists {
        hint = format!("ask for a version that is on offer, or {hint}");
    } else if !elsewhere.is_empty() && !elsewhere.split(' ').any(|other| other == arch) {
        hint = format!("`{name}` exists only for {elsewhere}; ask for `{name} [{elsewhere}]`");
    } else {
        let others = catalog
            .names(arch)
            .into_iter()
            .filter(|other| other != name);
        if let Some(guess) = did_you_mean(name, others) {
            hint = guess;
        }
    }
    for source in catalog.sources_without(arch) {
        hint += &format!("\nnote: {source} has no index for {arch}");
    }
    Ok(hint)
}
