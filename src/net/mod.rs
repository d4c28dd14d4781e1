//! The only user of `ureq`: retries, mirrors, credentials, rewrites and the download cache.

use std::collections::HashMap;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};

use crate::limits;
use crate::report::with_hint;

mod auth;
#[cfg(feature = "lock")]
mod batch;
mod download;
mod http;
pub mod netrc;
pub mod proxy;
mod retry;
pub mod rewrite;
mod store;
mod transfer;
pub mod url;

#[cfg(feature = "lock")]
pub use batch::{FailedDownload, Progress};
use http::{Answer, Http};

use retry::{Failure, Retrier};
use rewrite::Rewriter;
use store::Store;
pub use url::{Url, redact};

type Headers = Vec<(String, String)>;

/// The settings that every command which downloads takes.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Options {
    /// Apply the `rewrite`, `allow` and `block` lines of a Bazel downloader config
    #[arg(long, value_name = "FILE")]
    pub downloader_config: Option<PathBuf>,
    /// Get credentials from a Bazel credential helper, for all hosts, HOST or *.DOMAIN; repeatable
    #[arg(long, value_name = "[HOST=]PROGRAM")]
    pub credential_helper: Vec<String>,
}

/// Shared between threads. Takes `https://`, `http://` and `file://` URLs.
pub struct Client {
    http: Http,
    rewriter: Rewriter,
    retrier: Retrier,
    cache_dir: PathBuf,
    store: Store,
    /// One lock for each hash that has been asked for.
    turns: Mutex<HashMap<String, Arc<Mutex<()>>>>,
}

/// A complete answer, whatever its status.
#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// Where the redirects ended, for resolving relative links. The downloader config's
    /// rewrites do not show here, so those links stay canonical.
    pub url: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// Only the end of the connection ended the body, so a cut would not show.
    pub may_be_cut: bool,
}

/// Narrows a request, for a caller that chooses among mirrors itself.
#[derive(Debug, Clone, Copy, Default)]
pub struct Route {
    /// Which one of [`Client::rewrites`] to ask. `None` asks each in turn.
    pub rewrite: Option<usize>,
    /// Gives up at the first fault, because another mirror is waiting.
    pub once: bool,
}

/// A file to put in the cache.
#[derive(Debug, Clone, Default)]
pub struct Download {
    /// Mirrors, tried in order.
    pub urls: Vec<String>,
    pub sha256: Option<String>,
    pub sha512: Option<String>,
    pub route: Route,
    pub size: Option<u64>,
    /// `Authorization` is dropped when a redirect leaves the origin.
    pub headers: Vec<(String, String)>,
}

/// A verified file, in the cache or where its `file://` URL points.
#[derive(Debug)]
pub struct Downloaded {
    pub path: PathBuf,
    pub sha256: String,
    pub size: u64,
    /// Neither a hash nor a length vouches for its end.
    pub may_be_cut: bool,
}

/// An environment variable; a blank one counts as unset.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Client {
    /// Touches neither the network nor the disk cache.
    pub fn new(options: &Options) -> Result<Self> {
        let cache_dir = variable("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cache")))
            .ok_or_else(|| with_hint("there is no home folder to cache in", "set XDG_CACHE_HOME"))?
            .join("accel-repo");
        let config = options.downloader_config.as_deref();
        Ok(Self {
            http: Http::new(&options.credential_helper)?,
            rewriter: config.map(Rewriter::load).transpose()?.unwrap_or_default(),
            retrier: Retrier::new()?,
            store: Store::new(cache_dir.join("downloads")),
            cache_dir,
            turns: Mutex::default(),
        })
    }

    /// One request with redirects and bounded retries. An HTTP error status is not an `Err`.
    pub fn request(&self, url: &str, headers: &[(String, String)]) -> Result<Response> {
        self.exchange(url, headers, true)
    }

    /// Like [`Client::request`], but leaves a successful answer's body unread.
    pub fn locate(&self, url: &str, headers: &[(String, String)]) -> Result<Response> {
        self.exchange(url, headers, false)
    }

    fn exchange(&self, url: &str, headers: &[(String, String)], read: bool) -> Result<Response> {
        let asked = Url::parse(url)?;
        let mut error_response = None;
        let result = self.retrier.run(
            &self.rewriter.apply(&[url.to_owned()])?,
            Route::default(),
            |mirror| {
                let answer = self.http.open(mirror, headers)?;
                let failure = answer.failure();
                let response = Response {
                    status: answer.status,
                    url: if *mirror == asked {
                        answer.url.full()
                    } else {
                        asked.full()
                    },
                    may_be_cut: answer.may_be_cut(),
                    headers: answer.headers.clone(),
                    body: if read || failure.is_some() {
                        self.read(answer)?
                    } else {
                        Vec::new()
                    },
                };
                let Some(failure) = failure else {
                    return Ok(response);
                };
                error_response = Some(response);
                Err(failure)
            },
        );
        match result {
            Ok(Some(response)) => Ok(response),
            Ok(None) => error_response.with_context(|| format!("{asked} does not exist")),
            Err(error) => error_response.ok_or(error),
        }
    }

    /// The first mirror's body that can be had; `None` if all that are up say that it does not exist.
    pub fn get(&self, urls: &[String]) -> Result<Option<Vec<u8>>> {
        self.get_by(urls, Route::default())
    }

    /// Like [`Client::get`], by one route.
    pub fn get_by(&self, urls: &[String], route: Route) -> Result<Option<Vec<u8>>> {
        self.retrier.run(&self.routed(urls, route)?, route, |url| {
            let answer = self.http.open(url, &[])?;
            answer.failure().map_or_else(|| self.read(answer), Err)
        })
    }

    /// The places that the downloader config makes of one URL; at least one.
    pub fn rewrites(&self, url: &str) -> Result<Vec<Url>> {
        self.rewriter.apply(&[url.to_owned()])
    }

    fn routed(&self, urls: &[String], route: Route) -> Result<Vec<Url>> {
        let Some(number) = route.rewrite else {
            return self.rewriter.apply(urls);
        };
        let mut routed = Vec::new();
        for url in urls {
            routed.extend(self.rewrites(url)?.into_iter().take(number + 1).next_back());
        }
        Ok(routed)
    }

    /// The tool's folder under `XDG_CACHE_HOME`.
    pub fn cache_dir(&self) -> &Path {
        &self.cache_dir
    }

    fn read(&self, answer: Answer) -> Result<Vec<u8>, Failure> {
        let bound = limits::RESPONSE_SIZE.get().map_err(Failure::Local)?;
        if answer.length().is_some_and(|length| length > bound) {
            return Err(limits::RESPONSE_SIZE.exceeded(bound).into());
        }
        let mut bytes = Vec::new();
        self.drain(answer.body, |chunk| {
            if (bytes.len() + chunk.len()) as u64 > bound {
                return Err(limits::RESPONSE_SIZE.exceeded(bound).into());
            }
            bytes.extend_from_slice(chunk);
            Ok(())
        })?;
        Ok(bytes)
    }

    fn drain(
        &self,
        mut body: impl Read,
        mut take: impl FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut buffer = vec![0; 1 << 17];
        loop {
            match body.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(count) => take(&buffer[..count])?,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(self.http.classify(error.into())),
            }
        }
    }
}
