//! Working through a list on several threads.

use std::cmp::Reverse;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

/// How many threads can run at once.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// How many threads suit work that is mostly reading files.
pub fn readers() -> usize {
    cores().min(8)
}

/// Applies `work` to each item. Items are started in order, so the largest should come first.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    map_on(readers(), items, work)
}

/// As [`map`], on so many threads.
pub fn map_on<T: Sync, R: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    largest_first(threads, &vec![0; items.len()], |(), index| {
        work(&items[index])
    })
}

/// As [`map_on`], for items that `work` consumes. After an error no more are started, and the error
/// of the earliest item is the one returned.
pub fn try_map_on<T: Send, R: Send>(
    threads: usize,
    items: Vec<T>,
    work: impl Fn(T) -> anyhow::Result<R> + Sync,
) -> anyhow::Result<Vec<R>> {
    let slots: Vec<Mutex<Option<T>>> = items.into_iter().map(Some).map(Mutex::new).collect();
    let has_failed = AtomicBool::new(false);
    let results = map_on(threads, &slots, |slot| {
        let item = slot.lock().ok()?.take();
        let result = work(item.filter(|_| !has_failed.load(Ordering::Relaxed))?);
        has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
        Some(result)
    });
    results.into_iter().flatten().collect()
}

/// Runs `work` for each index of `sizes`, and returns the results in that order. The largest start
/// first, or one of them would run alone at the end. Each thread has a `State`, which it reuses.
pub fn largest_first<State: Default, R: Send>(
    threads: usize,
    sizes: &[u64],
    work: impl Fn(&mut State, usize) -> R + Sync,
) -> Vec<R> {
    let (queue, next) = (by_falling_size(sizes), AtomicUsize::new(0));
    let results: Vec<Mutex<Option<R>>> = sizes.iter().map(|_| Mutex::new(None)).collect();
    repeat_on(threads.min(sizes.len()), &|| {
        let mut state = State::default();
        while let Some(&index) = queue.get(next.fetch_add(1, Ordering::Relaxed))
            && let Ok(mut result) = results[index].lock()
        {
            *result = Some(work(&mut state, index));
        }
    });
    // Only a panic leaves a result out, and `repeat_on` has passed that on.
    let results = results.into_iter().flat_map(Mutex::into_inner);
    results.flatten().collect()
}

fn by_falling_size(sizes: &[u64]) -> Vec<usize> {
    let mut indexes: Vec<usize> = (0..sizes.len()).collect();
    indexes.sort_by_key(|index| Reverse(sizes[*index]));
    indexes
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
