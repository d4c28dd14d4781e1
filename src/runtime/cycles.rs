//! Groups a graph's cycles, so that it can be written as Bazel targets, which may have none.

use std::collections::{BTreeMap, BTreeSet};

pub type Edges<'a> = BTreeMap<&'a str, Vec<&'a str>>;

/// Walks depth first from `start` past what is `seen`, and lists each node as the walk leaves it.
fn walk<'a>(graph: &Edges<'a>, start: &'a str, seen: &mut BTreeSet<&'a str>) -> Vec<&'a str> {
    let (mut left, mut stack) = (
        Vec::new(),
        Vec::from_iter(seen.insert(start).then_some((start, 0))),
    );
    while let Some((node, edge)) = stack.pop() {
        match graph.get(node).and_then(|edges| edges.get(edge)) {
            Some(next) => {
                stack.push((node, edge + 1));
                stack.extend(seen.insert(next).then_some((*next, 0)));
            }
            None => left.push(node),
        }
    }
    left
}

/// The strongly connected components, by Kosaraju's method. Each is sorted, and comes after those
/// that it leads to.
pub fn components<'a>(graph: &Edges<'a>) -> Vec<Vec<&'a str>> {
    let mut reversed = Edges::new();
    for (node, edges) in graph {
        edges
            .iter()
            .for_each(|next| reversed.entry(next).or_default().push(node));
    }
    let (mut seen, mut placed) = (BTreeSet::new(), BTreeSet::new());
    let order: Vec<&str> = graph
        .keys()
        .flat_map(|node| walk(&reversed, node, &mut seen))
        .collect();
    let mut components: Vec<_> = order
        .iter()
        .rev()
        .map(|node| walk(graph, node, &mut placed))
        .collect();
    components.retain(|component| !component.is_empty());
    components
        .iter_mut()
        .for_each(|component| component.sort_unstable());
    components
}

#[test]
fn a_cycle_is_one_component_after_what_it_needs() {
    let graph = [
        ("a", vec!["b"]),
        ("b", vec!["c", "d"]),
        ("c", vec!["b"]),
        ("d", vec!["d"]),
    ];
    assert_eq!(
        components(&graph.into()),
        [vec!["d"], vec!["b", "c"], vec!["a"]]
    );
}
