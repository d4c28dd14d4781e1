//! The fewest sets that together hold every element.

use std::collections::{BTreeMap, BTreeSet};

/// How many choices are tried before the best answer so far is taken. Real inputs need a few dozen.
const STEPS: usize = 200_000;

/// Returns places in `sets`. Of answers with equally few sets, it takes the one of least weight.
pub fn fewest<T: Ord>(sets: &[(BTreeSet<T>, u64)]) -> Vec<usize> {
    let mut holders: BTreeMap<&T, Vec<usize>> = BTreeMap::new();
    for (place, (set, _)) in sets.iter().enumerate() {
        set.iter()
            .for_each(|element| holders.entry(element).or_default().push(place));
    }
    // A set that alone holds some element is in every answer.
    let (mut chosen, mut left) = (Vec::new(), BTreeSet::from_iter(holders.keys().copied()));
    for (element, places) in &holders {
        if let [place] = places[..]
            && left.contains(element)
        {
            chosen.push(place);
            for held in &sets[place].0 {
                left.remove(held);
            }
        }
    }
    let mut cover = Cover {
        sets,
        holders,
        best: None,
        steps: 0,
    };
    cover.extend(&mut chosen, &left);
    cover.best.unwrap_or_default()
}

struct Cover<'a, T> {
    sets: &'a [(BTreeSet<T>, u64)],
    /// The places of the sets that hold each element.
    holders: BTreeMap<&'a T, Vec<usize>>,
    best: Option<Vec<usize>>,
    steps: usize,
}

impl<T: Ord> Cover<'_, T> {
    fn cost(&self, places: &[usize]) -> (usize, u64) {
        (
            places.len(),
            places
                .iter()
                .fold(0, |sum, &place| self.sets[place].1.saturating_add(sum)),
        )
    }

    /// Tries each set that holds the element with the fewest choices, the most useful first.
    fn extend(&mut self, chosen: &mut Vec<usize>, left: &BTreeSet<&T>) {
        self.steps += 1;
        if (self.best.as_ref())
            .is_some_and(|best| self.steps > STEPS || self.cost(chosen) >= self.cost(best))
        {
            return;
        }
        let sets = self.sets;
        let holders = left.iter().map(|element| &self.holders[element]);
        let Some(mut choices) = holders.min_by_key(|places| places.len()).cloned() else {
            self.best = Some(chosen.clone());
            return;
        };
        let without = |place: usize| -> BTreeSet<&T> {
            left.iter()
                .copied()
                .filter(|element| !sets[place].0.contains(element))
                .collect()
        };
        choices.sort_by_cached_key(|&place| without(place).len());
        for place in choices {
            chosen.push(place);
            self.extend(chosen, &without(place));
            chosen.pop();
        }
    }
}
