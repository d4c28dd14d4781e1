//! Verified downloads into a store, one or many at a time.

use std::io::{Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::retry::Failure;
use super::store::{Store, measure};
use super::url::{Url, redact};
use super::{Client, Download, Downloaded};
use crate::report::with_hint;
use crate::{limits, text};

/// How far past its expected size a file is still read, so that the error can give its hash.
const OVERRUN: u64 = 16 << 20;
const CHANGED: &str = "the file was damaged on the way or republished: try again, and if a lock \
                       pins it, run `accel-repo lock --update` or use a mirror of the old file";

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
    /// `None` if every mirror that is up says that the file does not exist.
    pub fn download(&self, download: &Download) -> Result<Option<Downloaded>> {
        self.fetch(download, &self.store, &mut |_| {})
    }

    /// Downloads in parallel, and passes each file to `then`.
    /// The results are in the order of `downloads`; a missing file is an error.
    pub fn download_all<T: Send>(
        &self,
        downloads: &[Download],
        progress: &dyn Progress,
        then: impl Fn(usize, &Downloaded) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let results = self.fetch_all(downloads, progress, &self.store, OnError::Stop, then)?;
        results.into_iter().collect()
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
            let file = file.ok_or_else(|| gone(download))?;
            count(file.size);
            then(index, &file)
        };
        // The largest go first, or one of them would run alone at the end.
        let mut queue: Vec<usize> = (0..downloads.len()).collect();
        queue.sort_by_key(|index| std::cmp::Reverse(downloads[*index].size));
        let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let jobs = limits::JOBS.get()?.max(1).min(queue.len() as u64);
        std::thread::scope(|scope| {
            for _ in 0..jobs {
                scope.spawn(|| {
                    while let Some(&index) = queue.get(next.fetch_add(1, Relaxed)) {
                        let result = one(index);
                        if result.is_err() && on_error == OnError::Stop {
                            next.store(queue.len(), Relaxed);
                        }
                        let mut results = results.lock().unwrap_or_else(PoisonError::into_inner);
                        results.push((index, result));
                        progress.files(results.len(), queue.len());
                    }
                });
            }
        });
        let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    fn fetch(
        &self,
        download: &Download,
        store: &Store,
        count: &mut dyn FnMut(u64),
    ) -> Result<Option<Downloaded>> {
        // Two arches may name one file; the second waits and then finds it.
        let turn = download.sha256.clone().map(|sha256| {
            let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(turns.entry(sha256).or_default())
        });
        let _turn = turn.as_ref().map(|turn| turn.lock());
        if let Some(sha256) = &download.sha256 {
            if let Some(found) = store.find(sha256)? {
                return Ok(Some(found));
            }
            if !std::ptr::eq(store, &self.store)
                && let Some(cached) = self.store.find(sha256)?
            {
                return Ok(Some(cached));
            }
        }
        let urls = self.rewriter.apply(&download.urls)?;
        let mut transfer = Transfer {
            client: self,
            download,
            store,
            count,
            cut: None,
        };
        self.retrier.run(&urls, |url| transfer.attempt(url))
    }
}

/// The attempts at one file.
struct Transfer<'a> {
    client: &'a Client,
    download: &'a Download,
    store: &'a Store,
    count: &'a mut dyn FnMut(u64),
    /// What an earlier attempt got before it was cut off.
    cut: Option<Partial>,
}

struct Partial {
    file: NamedTempFile,
    hasher: Sha256,
    size: u64,
}

impl Transfer<'_> {
    fn attempt(&mut self, url: &Url) -> Result<Downloaded, Failure> {
        let mut headers = self.download.headers.clone();
        headers.extend(
            self.cut
                .iter()
                .map(|cut| ("range".into(), format!("bytes={}-", cut.size))),
        );
        let answer = self.client.http.open(url, &headers)?;
        let rest = self
            .cut
            .take_if(|_| matches!(answer.status, 200 | 206 | 416));
        let rest = match (rest, answer.status, answer.failure()) {
            (Some(cut), 206, _) => Some(cut),
            (Some(_), 416, _) => return Err(start_over()),
            (_, _, Some(failure)) => return Err(failure),
            _ => None,
        };
        if let Some(path) = url.file() {
            let file = measure(&path).context("cannot read it")?;
            verify(self.download, &file.sha256, file.size)?;
            return Ok(file);
        }
        let resumed = rest.is_some();
        let mut partial = match rest {
            Some(cut) => cut,
            None => Partial {
                file: self.store.partial().map_err(Failure::Local)?,
                hasher: Sha256::new(),
                size: 0,
            },
        };
        if let Err(failure) = self.receive(answer.body, &mut partial) {
            // Only a hash can vouch for a file that is put together from several answers.
            if matches!(failure, Failure::Transient(..)) && self.download.sha256.is_some() {
                self.cut = Some(partial);
            }
            return Err(failure);
        }
        let (sha256, size) = (text::hex(&partial.hasher.finalize()), partial.size);
        match verify(self.download, &sha256, size) {
            Err(_) if resumed => return Err(start_over()),
            result => result?,
        }
        let path = self
            .store
            .keep(partial.file, &sha256)
            .map_err(Failure::Local)?;
        Ok(Downloaded { path, sha256, size })
    }

    fn receive(&mut self, body: impl Read, partial: &mut Partial) -> Result<(), Failure> {
        let bound = limits::DOWNLOAD_SIZE.get().map_err(Failure::Local)?;
        self.client.drain(body, |chunk| {
            partial.size += chunk.len() as u64;
            if partial.size > bound {
                return Err(limits::DOWNLOAD_SIZE.exceeded(bound).into());
            }
            if let Some(expected) = self.download.size
                && partial.size > expected.saturating_add(OVERRUN)
            {
                let message = format!("it is far longer than the expected {expected} bytes");
                return Err(with_hint(message, CHANGED).into());
            }
            partial.hasher.update(chunk);
            (self.count)(partial.size);
            let written = partial.file.as_file_mut().write_all(chunk);
            written
                .with_context(|| self.store.unwritable())
                .map_err(Failure::Local)
        })
    }
}

fn start_over() -> Failure {
    let error = anyhow!("the connection was cut, and what came after it does not fit");
    Failure::Transient(error, Duration::ZERO)
}

/// A hash settles the matter; the size counts only where there is none.
fn verify(download: &Download, sha256: &str, size: u64) -> Result<()> {
    let mismatch = match (&download.sha256, download.size) {
        (Some(expected), _) if !expected.eq_ignore_ascii_case(sha256) => {
            format!("its SHA-256 is {sha256}\n  but should be  {expected}")
        }
        (None, Some(expected)) if expected != size => {
            format!("it has {size} bytes but should have {expected}")
        }
        _ => return Ok(()),
    };
    Err(with_hint(mismatch, CHANGED))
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
