//! Loops on the threads of the caller's rayon pool.
//!
//! The threads take items from one iterator, in order. So work that comes largest first is balanced, and
//! a file is read from its start to its end. rayon's own iterators would compile their whole scheduler
//! again for every loop, which takes nearly as long as compiling the rest of this crate.

use std::convert::Infallible;
use std::sync::Mutex;

use crate::numeric::order::ascending;

pub trait Parallel: Iterator + Sized + Send {
    /// The results in order, or the first error. Each thread makes one state, for all the items that it takes.
    fn par_try_map_with<S, T: Send, E: Send>(
        self,
        new_state: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, Self::Item) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        let (threads, run_length) = shares(self.size_hint().1);
        let queue = Mutex::new(Queue { waiting: Some(self), finished: Vec::new() });
        let lock = || queue.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        on_threads(threads, &|| {
            let (mut state, mut run) = (None, Vec::new());
            loop {
                let Some(place) = lock().take(run_length, &mut run) else { return };
                let state = state.get_or_insert_with(&new_state);
                let mut results = Vec::with_capacity(run.len());
                let outcome =
                    run.drain(..).try_for_each(|item| work(state, item).map(|own| results.push(own)));
                lock().finish(place, outcome.map(|()| results));
            }
        });
        let finished = std::mem::take(&mut lock().finished);
        let mut all = Vec::with_capacity(finished.len() * run_length);
        for run in finished {
            all.append(&mut run?);
        }
        Ok(all)
    }

    fn par_try_map<T: Send, E: Send>(
        self,
        work: impl Fn(Self::Item) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        self.par_try_map_with(|| (), |(), item| work(item))
    }

    fn par_try_for_each<E: Send>(self, work: impl Fn(Self::Item) -> Result<(), E> + Sync) -> Result<(), E> {
        self.par_try_map(work).map(drop)
    }

    fn par_map<T: Send>(self, work: impl Fn(Self::Item) -> T + Sync) -> Vec<T> {
        let Ok(results) = self.par_try_map(|item| Ok::<T, Infallible>(work(item)));
        results
    }

    /// As `par_try_map`, but the largest items start first, so that no thread is left alone with one at the end.
    /// All items are worked on, so the error is that of the first in their own order.
    fn par_try_map_largest_first<T: Send, E: Send>(
        self,
        size: impl Fn(&Self::Item) -> usize,
        work: impl Fn(Self::Item) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E>
    where
        Self::Item: Send,
    {
        let mut items: Vec<_> = self.map(Some).collect();
        let order = largest_first(&items.iter().flatten().map(size).collect::<Vec<_>>());
        let mut results: Vec<_> = items.iter().map(|_| None).collect();
        let done = order.iter().map(|&at| items[at].take()).par_map(|item| item.map(&work));
        order.iter().zip(done).for_each(|(&at, result)| results[at] = result);
        results.into_iter().flatten().collect()
    }

    fn par_for_each(self, work: impl Fn(Self::Item) + Sync) {
        self.par_map(work);
    }
}

impl<I: Iterator + Send> Parallel for I {}

/// The positions of `sizes`, from the largest down. Equal sizes keep their order.
pub fn largest_first(sizes: &[usize]) -> Vec<usize> {
    ascending(sizes.iter().map(|&size| -(size as f64)))
}

struct Queue<I, T, E> {
    /// `None` after an error, so that no later run starts.
    waiting: Option<I>,
    /// The results of each run of items, in the order in which the runs were taken.
    finished: Vec<Result<Vec<T>, E>>,
}

impl<I: Iterator, T, E> Queue<I, T, E> {
    /// Moves the next items into `run`, and gives the place of their results.
    fn take(&mut self, length: usize, run: &mut Vec<I::Item>) -> Option<usize> {
        for item in self.waiting.as_mut()?.take(length) {
            run.push(item);
        }
        run.first()?;
        self.finished.push(Ok(Vec::new()));
        Some(self.finished.len() - 1)
    }

    fn finish(&mut self, place: usize, results: Result<Vec<T>, E>) {
        if results.is_err() {
            self.waiting = None;
        }
        self.finished[place] = results;
    }
}

/// The threads that so many items can occupy, and how many items a thread takes at a time.
fn shares(items: Option<usize>) -> (usize, usize) {
    const RUNS_PER_THREAD: usize = 64;
    const LONGEST_RUN: usize = 256;
    let threads = rayon::current_num_threads();
    let items = items.unwrap_or(threads);
    (threads.min(items), (items / (RUNS_PER_THREAD * threads)).clamp(1, LONGEST_RUN))
}

fn on_threads(count: usize, work: &(dyn Fn() + Sync)) {
    if count <= 1 {
        return work();
    }
    rayon::scope(|scope| {
        (1..count).for_each(|_| scope.spawn(|_| work()));
        work();
    });
}

#[cfg(test)]
mod tests {
    use super::Parallel;

    #[test]
    fn results_keep_their_order_and_the_first_error_wins_on_any_number_of_threads() {
        for (threads, count) in [(1, 1000), (2, 0), (3, 7), (8, 100_000)] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let nested = |at: usize| at + (0..at % 3).par_map(|_| 1).len();
            let expected: Vec<usize> = (0..count).map(|at| at + at % 3).collect();
            assert_eq!(pool.install(|| (0..count).par_map(nested)), expected);
            let fussy = |at: usize| if at >= count / 2 { Err(at) } else { Ok(()) };
            assert_eq!(pool.install(|| (0..=count).par_try_for_each(fussy)), Err(count / 2));
            let by_size = |work: &(dyn Fn(usize) -> Result<usize, usize> + Sync)| {
                pool.install(|| (0..count).par_try_map_largest_first(|at| at % 5, work))
            };
            assert_eq!(by_size(&|at| Ok(nested(at))), Ok(expected));
            assert_eq!(by_size(&Err).err(), (count > 0).then_some(0));
        }
    }
}
