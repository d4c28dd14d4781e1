//! The fewest sets that together hold every element.

use std::collections::BTreeSet;

/// How many choices are tried before the best answer so far is taken. Real inputs need a few dozen.
const STEPS: usize = 200_000;

/// Returns places in `sets`. Of answers with equally few sets, it takes the one of least weight.
pub fn fewest<T: Ord>(sets: &[(BTreeSet<T>, u64)]) -> Vec<usize> {
    let mut cover = Cover {
        sets,
        best: None,
        steps: 0,
    };
    cover.extend(
        &mut Vec::new(),
        &sets.iter().flat_map(|(set, _)| set).collect(),
    );
    cover.best.unwrap_or_default()
}

struct Cover<'a, T> {
    sets: &'a [(BTreeSet<T>, u64)],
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
        let holders = |element: &&T| -> Vec<usize> {
            (0..sets.len())
                .filter(|&place| sets[place].0.contains(element))
                .collect()
        };
        let Some(mut choices) = left.iter().map(holders).min_by_key(Vec::len) else {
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
