//! The attempts at one file: receiving it, resuming it after a cut, and verifying it.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use sha2::{Digest, Sha256, Sha512};
use tempfile::NamedTempFile;

use super::http::Answer;
use super::retry::Failure;
use super::store::{Store, measure};
use super::url::Url;
use super::{Client, Download, Downloaded};
use crate::report::with_hint;
use crate::{limits, text};

/// How far past its expected size a file is still read, so that the error can give its hash.
const OVERRUN: u64 = 16 << 20;
const CHANGED: &str = "the file was damaged on the way or republished: try again, and if a lock \
                       pins it, run `accel-repo lock --update` or use a mirror of the old file";

pub struct Transfer<'a> {
    client: &'a Client,
    download: &'a Download,
    store: &'a Store,
    count: &'a mut dyn FnMut(u64),
    /// What an earlier request got before it was cut off.
    cut: Option<Partial>,
    /// The most bytes that any request has ended with.
    furthest: u64,
}

struct Partial {
    file: NamedTempFile,
    hasher: Sha256,
    size: u64,
    /// The server's name for this edition of the file, for `If-Range`.
    edition: Option<String>,
}

impl<'a> Transfer<'a> {
    pub fn new(
        client: &'a Client,
        download: &'a Download,
        store: &'a Store,
        count: &'a mut dyn FnMut(u64),
    ) -> Self {
        Self {
            client,
            download,
            store,
            count,
            cut: None,
            furthest: 0,
        }
    }

    /// Asks again at once for as long as each request gets further than any before it.
    pub fn attempt(&mut self, url: &Url) -> Result<Downloaded, Failure> {
        loop {
            let before = self.furthest;
            match self.request(url) {
                Err(Failure::Transient(..)) if self.furthest > before => {}
                result => return result,
            }
        }
    }

    fn has_hash(&self) -> bool {
        self.download.sha256.is_some() || self.download.sha512.is_some()
    }

    fn request(&mut self, url: &Url) -> Result<Downloaded, Failure> {
        let mut headers = self.download.headers.clone();
        if let Some(cut) = &self.cut {
            headers.push(("range".into(), format!("bytes={}-", cut.size)));
            let edition = cut.edition.clone().filter(|_| !self.has_hash());
            headers.extend(edition.map(|edition| ("if-range".into(), edition)));
        }
        let answer = self.client.http.open(url, &headers)?;
        let cut = (self.cut).take_if(|_| matches!(answer.status, 200 | 206 | 416));
        let cut = match (cut, answer.status, answer.failure()) {
            (Some(cut), 206, _) => Some(cut),
            (Some(_), 416, _) => return Err(start_over()),
            (_, _, Some(failure)) => return Err(failure),
            _ => None,
        };
        if let Some(path) = url.file() {
            let file = measure(&path).context("cannot read it")?;
            verify(self.download, &path, &file.sha256, file.size)?;
            return Ok(file);
        }
        let partial = match cut {
            Some(cut) => cut,
            None => Partial {
                file: self.store.partial().map_err(Failure::Local)?,
                hasher: Sha256::new(),
                size: 0,
                edition: edition(&answer),
            },
        };
        self.complete(answer, partial)
    }

    /// Adds the answer's body to `partial`, and stores the file if that makes it whole.
    fn complete(&mut self, answer: Answer, mut partial: Partial) -> Result<Downloaded, Failure> {
        let (is_resumed, may_be_cut) = (answer.status == 206, answer.may_be_cut());
        // A server may send less than the range that was asked for.
        let range = answer.header("content-range");
        let total = range.and_then(|range| range.rsplit_once('/')?.1.parse::<u64>().ok());
        let received = self.receive(answer, &mut partial);
        let has_advanced = partial.size > self.furthest;
        self.furthest = self.furthest.max(partial.size);
        match received {
            Err(failure @ Failure::Transient(..)) => return Err(self.suspend(partial, failure)),
            result => result?,
        }
        let (sha256, size) = (text::hex(&partial.hasher.clone().finalize()), partial.size);
        if total.is_some_and(|total| size < total) {
            return Err(self.suspend(partial, ended_early()));
        }
        if let Err(mismatch) = verify(self.download, partial.file.path(), &sha256, size) {
            let is_short = (self.download.size).map_or(has_advanced, |expected| size < expected);
            return Err(match (may_be_cut && is_short, is_resumed) {
                (true, _) => self.suspend(partial, ended_early()),
                (false, true) => start_over(),
                (false, false) => mismatch.into(),
            });
        }
        let path = (self.store.keep(partial.file, &sha256)).map_err(Failure::Local)?;
        Ok(Downloaded {
            path,
            sha256,
            size,
            may_be_cut: may_be_cut && !self.has_hash(),
        })
    }

    /// Keeps what has arrived, if a hash or the server can vouch that the rest will belong to it.
    fn suspend(&mut self, partial: Partial, failure: Failure) -> Failure {
        if self.has_hash() || partial.edition.is_some() {
            self.cut = Some(partial);
        }
        failure
    }

    fn receive(&mut self, answer: Answer, partial: &mut Partial) -> Result<(), Failure> {
        let bound = limits::DOWNLOAD_SIZE.get().map_err(Failure::Local)?;
        if answer.length().is_some_and(|length| length > bound) {
            return Err(limits::DOWNLOAD_SIZE.exceeded(bound).into());
        }
        self.client.drain(answer.body, |chunk| {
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

/// A weak `ETag` does not promise the same bytes, so it cannot be used to resume.
fn edition(answer: &Answer) -> Option<String> {
    let tag = answer.header("etag").filter(|tag| !tag.starts_with("W/"));
    tag.or(answer.header("last-modified")).map(String::from)
}

fn ended_early() -> Failure {
    let error = anyhow!("the connection closed before the answer was complete");
    Failure::Transient(error, Duration::ZERO)
}

fn start_over() -> Failure {
    let error = anyhow!("the connection was cut, and what came after it does not fit");
    Failure::Transient(error, Duration::ZERO)
}

fn sha512(path: &Path) -> std::io::Result<String> {
    Ok(crate::file::hash::<Sha512>(File::open(path)?)?.0)
}

/// A hash settles the matter; the size counts only where there is none.
fn verify(download: &Download, path: &Path, sha256: &str, size: u64) -> Result<()> {
    let (algorithm, found, expected) = match (&download.sha256, &download.sha512, download.size) {
        (Some(expected), _, _) => ("SHA-256", sha256.to_owned(), expected),
        (_, Some(expected), _) => ("SHA-512", sha512(path).context("cannot read it")?, expected),
        (_, _, Some(expected)) if expected != size => {
            let mismatch = format!("it has {size} bytes but should have {expected}");
            return Err(with_hint(mismatch, CHANGED));
        }
        _ => return Ok(()),
    };
    if expected.eq_ignore_ascii_case(&found) {
        return Ok(());
    }
    let mismatch = format!("its {algorithm} is {found}\n  but should be  {expected}");
    Err(with_hint(mismatch, CHANGED))
}
