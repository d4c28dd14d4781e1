//! One apt repository: where it is, and what a mirror of it serves as its release file.

use std::fmt;

use anyhow::{Context, Result};
use pgp::composed::CleartextSignedMessage;
use pgp::packet::Signature;

use super::keyring::read_signatures;
use super::trust::Trust;
use crate::net::{Client, Route, redact};
use crate::report::{ErrorKind, Problem, is_kind, with_hint};

/// One line of a `sources.list`.
#[derive(Debug, Clone)]
pub struct Repository {
    /// Mirrors of the same content, tried in order.
    pub urls: Vec<String>,
    /// Ends in `/` for a flat repository, which has no components.
    pub suite: String,
    pub components: Vec<String>,
    /// A package from a source of higher priority wins, whatever its version. Apt's default is 500.
    pub priority: i32,
    pub trust: Trust,
    /// Accepts a release file past its `Valid-Until`, as a snapshot's is.
    pub ignore_valid_until: bool,
    /// The numbers of the mirrors not to use, because their packages have proved to be missing.
    pub avoided: Vec<usize>,
}

pub(super) fn not_found() -> anyhow::Error {
    let hint = "check the URL and the suite: the URL is the folder that holds `dists`, \
                and a flat repository's suite ends in `/`";
    let problem = Problem::new("there is no apt repository at this address", hint);
    problem.with_kind(ErrorKind::NotFound).into()
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let url = self.urls.first().map_or("", String::as_str);
        write!(f, "{} {}", redact(url.trim_end_matches('/')), self.suite)
    }
}

/// One place that serves a repository: one of its URLs, by one rewrite of the downloader config.
#[derive(Debug, Clone)]
pub(super) struct Mirror {
    /// The mirror's place among the repository's mirrors.
    pub number: usize,
    pub route: Route,
    /// The URL of the folder of the release file, with its last slash.
    pub folder: String,
    /// The suite's folder as it is really asked for.
    pub shown: String,
}

/// A release file as it was served.
pub(super) struct Document {
    pub name: &'static str,
    pub text: Vec<u8>,
    /// `None` if they are in a file of their own.
    pub signatures: Option<Vec<Signature>>,
    /// The document stands in for an InRelease that is not one.
    pub is_fallback: bool,
}

impl Repository {
    /// Whether any mirror has a release file for the suite. Verifies nothing.
    pub fn exists(&self, client: &Client) -> Result<bool> {
        let mirrors = self.mirrors(client)?;
        let mut is_denied = false;
        for mirror in mirrors.iter().filter(|mirror| mirror.route.once) {
            match self.fetch_release(client, mirror) {
                Ok(Some(_)) => return Ok(true),
                Ok(None) => is_denied = true,
                Err(_) => {}
            }
        }
        // With no answer yet, the first mirror gets its retries, and its fault is the error.
        match mirrors.into_iter().next().filter(|_| !is_denied) {
            Some(mut first) => {
                first.route.once = false;
                Ok(self.fetch_release(client, &first)?.is_some())
            }
            None => Ok(false),
        }
    }

    pub(super) fn is_flat(&self) -> bool {
        self.suite.ends_with('/') || self.suite == "."
    }

    /// A path from the top of the repository, under each of its URLs.
    pub(super) fn urls_of(&self, path: &str) -> Vec<String> {
        let join = |url: &String| format!("{}/{path}", url.trim_end_matches('/'));
        self.urls.iter().map(join).collect()
    }

    /// The mirrors that the downloader config allows; at least one.
    pub(super) fn mirrors(&self, client: &Client) -> Result<Vec<Mirror>> {
        let mut parts = vec![if self.is_flat() { "" } else { "dists" }];
        parts.extend(self.suite.split('/'));
        parts.retain(|part| !matches!(*part, "" | "."));
        let path: String = parts.iter().flat_map(|part| [part, "/"]).collect();
        let (mut mirrors, mut blocked) = (Vec::new(), None);
        for folder in self.urls_of(&path) {
            let rewrites = client.rewrites(&format!("{folder}InRelease"));
            let rewrites = rewrites.unwrap_or_else(|error| {
                blocked.get_or_insert(error);
                Vec::new()
            });
            for (rewrite, url) in rewrites.iter().enumerate() {
                mirrors.push(Mirror {
                    number: mirrors.len(),
                    route: Route {
                        rewrite: Some(rewrite),
                        once: true,
                    },
                    folder: folder.clone(),
                    shown: url.to_string().trim_end_matches("/InRelease").to_owned(),
                });
            }
        }
        match (&mut mirrors[..], blocked) {
            ([], Some(error)) => return Err(error),
            ([only], _) => only.route.once = false,
            _ => {}
        }
        Ok(mirrors)
    }

    pub(super) fn fetch_release(
        &self,
        client: &Client,
        mirror: &Mirror,
    ) -> Result<Option<Document>> {
        let bare = |is_fallback| -> Result<Option<Document>> {
            Ok(mirror.get(client, "Release")?.map(|text| Document {
                name: "Release",
                text,
                signatures: None,
                is_fallback,
            }))
        };
        let bytes = match mirror.get(client, "InRelease") {
            Ok(Some(bytes)) => bytes,
            Ok(None) => return bare(false),
            // A storage bucket that may not be listed says this of a file that it does not have.
            Err(error) if is_kind(&error, ErrorKind::Forbidden) => {
                return bare(false).ok().flatten().ok_or(error).map(Some);
            }
            Err(error) => return Err(error),
        };
        if let Ok((message, _)) = CleartextSignedMessage::from_armor(&bytes[..]) {
            return Ok(Some(Document {
                name: "InRelease",
                text: message.signed_text().into_bytes(),
                signatures: Some(message.signatures().to_vec()),
                is_fallback: false,
            }));
        }
        // As in apt, a source that needs no signature can do without this file.
        if matches!(self.trust, Trust::Unsigned)
            && let Some(document) = bare(true)?.filter(|document| !document.text.starts_with(b"<"))
        {
            return Ok(Some(document));
        }
        Err(with_hint(
            "its InRelease is not one whole signed message",
            "a proxy or a login page may have answered in the repository's place",
        ))
    }
}

impl Mirror {
    /// The URL of a path from the folder of the release file.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.folder)
    }

    fn get(&self, client: &Client, path: &str) -> Result<Option<Vec<u8>>> {
        client.get_by(&[self.url(path)], self.route)
    }

    pub fn detached_signatures(&self, client: &Client) -> Result<Vec<Signature>> {
        match self.get(client, "Release.gpg")? {
            Some(bytes) => read_signatures(&bytes).context("cannot read Release.gpg"),
            None => Err(with_hint(
                "it is not signed: there is no InRelease and no Release.gpg",
                "if the repository is meant to be unsigned, set `trusted = true` in place of `keyring`",
            )),
        }
    }
}
