//! Following edges.

use std::collections::{BTreeSet, VecDeque};

/// `start`, and all that `next` leads to from there. `next` sees each node once, nearest first.
pub fn closure<T: Ord + Clone, Next: IntoIterator<Item = T>>(
    start: impl IntoIterator<Item = T>,
    mut next: impl FnMut(&T) -> Next,
) -> BTreeSet<T> {
    let (mut pending, mut reached) = (VecDeque::from_iter(start), BTreeSet::new());
    while let Some(node) = pending.pop_front() {
        if reached.insert(node.clone()) {
            pending.extend(next(&node));
        }
    }
    reached
}
