//! Many downloads at a time.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};

use super::download::check_size;
use super::store::Store;
use super::url::{file_name, redact};
use super::{Client, Download, Downloaded};
use crate::report::with_hint;
use crate::{limits, parallel};

/// The context of an error for which the mirrors are to blame, and not this machine.
#[derive(Debug)]
pub struct FailedDownload {
    /// The file's first URL.
    pub url: String,
}

impl FailedDownload {
    fn of(download: &Download) -> Self {
        let url = download.urls.first().cloned().unwrap_or_default();
        Self { url }
    }
}

impl std::fmt::Display for FailedDownload {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "cannot get {}", file_name(&self.url))
    }
}

/// Hears how a batch of downloads advances.
pub trait Progress: Sync {
    fn files(&self, done: usize, all: usize);
    /// One file's count of bytes has changed; it falls when an attempt starts over.
    fn bytes(&self, before: u64, now: u64);
}

#[derive(PartialEq)]
enum OnError {
    Stop,
    Continue,
}

impl Client {
    /// Downloads in parallel, and passes each file to `then`.
    /// The results are in the order of `downloads`; a missing file is an error.
    pub fn download_all<T: Send>(
        &self,
        downloads: &[Download],
        progress: &dyn Progress,
        then: impl Fn(usize, &Downloaded) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        downloads.iter().try_for_each(check_size)?;
        let results = self.fetch_all(downloads, progress, &self.store, OnError::Stop, then)?;
        results.into_iter().collect()
    }

    /// Like [`Client::download_all`], but a file that cannot be had does not keep the others out.
    pub fn download_each<T: Send>(
        &self,
        downloads: &[Download],
        progress: &dyn Progress,
        then: impl Fn(usize, &Downloaded) -> Result<T> + Sync,
    ) -> Result<Vec<Result<T>>> {
        self.fetch_all(downloads, progress, &self.store, OnError::Continue, then)
    }

    /// Fills `folder` so that it can be Bazel's `--repository_cache`, and returns each file's size.
    /// A file that cannot be had does not keep the others out.
    pub fn mirror(
        &self,
        downloads: &[Download],
        progress: &dyn Progress,
        folder: &Path,
    ) -> Result<Vec<Result<u64>>> {
        let store = Store::new(folder.to_owned());
        // A folder that cannot be written is one error, not one for each file.
        store.prepare()?;
        self.fetch_all(downloads, progress, &store, OnError::Continue, |_, file| {
            store.copy_in(file).map(|()| file.size)
        })
    }

    fn fetch_all<T: Send>(
        &self,
        downloads: &[Download],
        progress: &dyn Progress,
        store: &Store,
        on_error: OnError,
        then: impl Fn(usize, &Downloaded) -> Result<T> + Sync,
    ) -> Result<Vec<Result<T>>> {
        let one = |index: usize| {
            let download = &downloads[index];
            let mut counted = 0;
            let mut count = |now| progress.bytes(std::mem::replace(&mut counted, now), now);
            let file = self.fetch(download, store, &mut count)?;
            let file = file.and_then(|file| file.ok_or_else(|| gone(download)));
            let file = file.with_context(|| FailedDownload::of(download))?;
            count(file.size);
            then(index, &file)
        };
        let sizes: Vec<u64> = downloads.iter().map(|one| one.size.unwrap_or(0)).collect();
        let jobs = limits::JOBS.get()?.try_into().unwrap_or(usize::MAX);
        let (stopped, finished) = (AtomicBool::new(false), Mutex::new(0));
        let results = parallel::largest_first(jobs, &sizes, |(), index| {
            let result = (!stopped.load(Relaxed)).then(|| one(index))?;
            stopped.fetch_or(result.is_err() && on_error == OnError::Stop, Relaxed);
            let mut finished = finished.lock().unwrap_or_else(PoisonError::into_inner);
            *finished += 1;
            progress.files(*finished, downloads.len());
            Some(result)
        });
        Ok(results.into_iter().flatten().collect())
    }
}

fn gone(download: &Download) -> anyhow::Error {
    let urls: Vec<String> = download.urls.iter().map(|url| redact(url)).collect();
    with_hint(
        format!(
            "cannot download {}\n  there is no such file",
            urls.join(" or ")
        ),
        "it may have been withdrawn: run `accel-repo lock --update`, or use a mirror that has it",
    )
}
