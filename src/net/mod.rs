//! The only user of `ureq`: retries, mirrors, credentials, rewrites and the download cache.

use std::path::{Path, PathBuf};

use anyhow::Result;

/// The settings that every command which downloads takes.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Options {
    /// Apply the `rewrite`, `allow` and `block` lines of a Bazel downloader config
    #[arg(long, value_name = "FILE")]
    pub downloader_config: Option<PathBuf>,
}

/// Shared between threads. Takes `https://`, `http://` and `file://` URLs.
pub struct Client {}

/// A complete answer, whatever its status.
#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// Where the redirects ended, for resolving relative links.
    pub url: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// A file to put in the cache.
#[derive(Debug, Clone, Default)]
pub struct Download {
    /// Mirrors, tried in order.
    pub urls: Vec<String>,
    pub sha256: Option<String>,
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
}

impl Client {
    /// Touches neither the network nor the disk cache.
    pub fn new(_options: &Options) -> Result<Self> {
        todo!()
    }

    /// One request with redirects and bounded retries. An HTTP error status is not an `Err`.
    pub fn request(&self, _url: &str, _headers: &[(String, String)]) -> Result<Response> {
        todo!()
    }

    /// The first mirror's body that can be had; `None` if they all say that it does not exist.
    pub fn get(&self, _urls: &[String]) -> Result<Option<Vec<u8>>> {
        todo!()
    }

    /// `None` if every mirror says that the file does not exist.
    pub fn download(&self, _download: &Download) -> Result<Option<Downloaded>> {
        todo!()
    }

    /// Downloads in parallel, with progress on a terminal, and passes each file to `then`.
    /// The results are in the order of `downloads`; a missing file is an error.
    pub fn download_all<T: Send>(
        &self,
        _downloads: &[Download],
        _then: impl Fn(usize, &Downloaded) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        todo!()
    }

    /// The tool's folder under `XDG_CACHE_HOME`.
    pub fn cache_dir(&self) -> &Path {
        todo!()
    }
}
