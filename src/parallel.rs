//! Working through a list on several threads.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// More threads than this gain nothing on work that is mostly reading files.
const READERS: usize = 8;

/// How many threads can run at once.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Applies `work` to each item. Items are started in order, so the largest should come first.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    map_on(cores().min(READERS), items, |(), item| work(item))
}

/// As [`map`], on so many threads. Each has a `State`, which it reuses from item to item.
pub fn map_on<T: Sync, State: Default, R: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&mut State, &T) -> R + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let results: Vec<Mutex<Option<R>>> = items.iter().map(|_| Mutex::new(None)).collect();
    repeat_on(threads.min(items.len()), &|| {
        let mut state = State::default();
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && let Some(item) = items.get(index)
            && let Ok(mut result) = results[index].lock()
        {
            *result = Some(work(&mut state, item));
        }
    });
    // Only a panic leaves a result out, and `repeat_on` has passed that on.
    let results = results.into_iter().flat_map(Mutex::into_inner);
    results.flatten().collect()
}

/// Runs `work` on this thread and on others, as far as the system has threads to give.
fn repeat_on(threads: usize, work: &(dyn Fn() + Sync)) {
    thread::scope(|scope| {
        for _ in 1..threads {
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
}
