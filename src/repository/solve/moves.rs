//! Says which relation moved each package off its pin.

use std::collections::{BTreeMap, HashMap, VecDeque};

use anyhow::Result;

use super::chosen::Chosen;
use super::explain::rivalry;
use super::graph::{Graph, Id, Need, Origin};

/// One reason why a package could not keep its pin.
struct Reason {
    /// The chosen package that is in the way; `None` for a root, or where none is.
    culprit: Option<Id>,
    text: String,
}

/// By the chosen node.
type Reasons = BTreeMap<Id, Vec<Reason>>;

/// A sentence for each chosen package that has left a pin which can still be had, and for each
/// that has no pin. A request with no pins has none.
pub fn causes(graph: &mut Graph, chosen: &Chosen) -> Result<HashMap<Id, String>> {
    if graph.request.pins.is_empty() {
        return Ok(HashMap::new());
    }
    let mut reasons = Reasons::new();
    for need in graph.roots().iter() {
        blame_need(graph, chosen, None, need, &mut reasons);
    }
    for id in chosen.ids() {
        for need in graph.needs(id)?.iter() {
            blame_need(graph, chosen, Some(id), need, &mut reasons);
        }
    }
    for id in chosen.ids() {
        if let Some(pin) = graph[id].pin.filter(|pin| *pin != id) {
            blame_pin(graph, chosen, pin, reasons.entry(id).or_default());
        }
    }
    Ok(nearest_to_the_change(&reasons))
}

/// Notes `need` against each package that meets it, where that package's pin would not.
fn blame_need(
    graph: &Graph,
    chosen: &Chosen,
    owner: Option<Id>,
    need: &Need,
    reasons: &mut Reasons,
) {
    let dependency = &need.dependency;
    for id in chosen.meeting(graph, dependency) {
        let mut alternatives = dependency.alternatives.iter();
        let is_cause = match graph[id].pin {
            Some(pin) => !alternatives.any(|relation| graph[pin].meets(relation)),
            None => !graph.request.pins.contains_key(&graph[id].name),
        };
        if is_cause && owner != Some(id) {
            reasons.entry(id).or_default().push(Reason {
                culprit: owner,
                text: match owner {
                    Some(owner) => format!("{} needs `{dependency}`", graph[owner]),
                    None => format!("`{dependency}` is asked for"),
                },
            });
        }
    }
}

/// Notes what the pinned version's own relations have against the chosen packages.
fn blame_pin(graph: &mut Graph, chosen: &Chosen, pin: Id, reasons: &mut Vec<Reason>) {
    // The search may not have read this stanza, and a fault in it must not fail the lock.
    let Ok(needs) = graph.needs(pin) else { return };
    let graph = &*graph;
    let is_another_package = |id: &Id| graph[*id].best != graph[pin].best;
    for rival in chosen.conflicting(graph, pin).filter(is_another_package) {
        reasons.push(Reason {
            culprit: Some(rival),
            text: rivalry(graph, pin, rival),
        });
    }
    let verb = match graph[pin].origin {
        Origin::Listed(_) => "needs",
        Origin::Delisted(_) => "is no longer in its index, and was locked with",
    };
    let is_unmet = |need: &&Need| chosen.meeting(graph, &need.dependency).next().is_none();
    let mut unexplained = None;
    for need in needs.iter().filter(is_unmet) {
        let text = format!("{} {verb} `{}`", graph[pin], need.dependency);
        let mut candidates = need.candidates.iter();
        match candidates.find_map(|id| chosen.version_of(graph, *id)) {
            Some(culprit) => reasons.push(Reason {
                culprit: Some(culprit),
                text,
            }),
            None => unexplained = unexplained.or(Some(text)),
        }
    }
    if reasons.is_empty() {
        let culprit = None;
        reasons.extend(unexplained.map(|text| Reason { culprit, text }));
    }
}

/// Picks one reason for each package. It starts from the packages that need no explaining, so
/// that two packages which moved together do not merely blame each other.
fn nearest_to_the_change(reasons: &Reasons) -> HashMap<Id, String> {
    let mut waiting: HashMap<Id, Vec<(Id, &Reason)>> = HashMap::new();
    let mut ready = VecDeque::new();
    for (&id, list) in reasons {
        for reason in list {
            match reason.culprit.filter(|other| reasons.contains_key(other)) {
                Some(culprit) => waiting.entry(culprit).or_default().push((id, reason)),
                None => ready.push_back((id, reason)),
            }
        }
    }
    let mut causes = HashMap::new();
    let mut left_over = (reasons.iter()).filter_map(|(id, list)| Some((*id, list.first()?)));
    while let Some((id, reason)) = ready.pop_front().or_else(|| left_over.next()) {
        causes.entry(id).or_insert_with(|| reason.text.clone());
        ready.extend(waiting.remove(&id).into_iter().flatten());
    }
    causes
}
