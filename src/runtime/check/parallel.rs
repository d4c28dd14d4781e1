//! Reading many files on every core.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Applies `work` to each item. Items are started in order, so the largest should come first.
pub(super) fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let drain = || -> Vec<(usize, R)> {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indexes
            .map_while(|index| Some((index, work(items.get(index)?))))
            .collect()
    };
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
    let mut results = std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..cores.min(items.len()))
            .map(|_| scope.spawn(drain))
            .collect();
        let mut results = drain();
        for helper in helpers {
            results.extend(
                helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
