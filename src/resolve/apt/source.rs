//! One apt repository: where it is, and fetching its verified indexes.

use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use pgp::composed::CleartextSignedMessage;
use pgp::packet::Signature;

use super::keyring::read_signatures;
use super::trust::{Trust, verify};
use crate::apt::index::Index;
use crate::apt::release::{Listed, Release};
use crate::archive::decompressed;
use crate::limits::INDEX_SIZE;
use crate::net::{Client, Download, redact};
use crate::report::{ErrorKind, Problem, is_kind, warn, with_hint};
use crate::text::quoted;

/// In the order of preference.
const COMPRESSIONS: [&str; 5] = [".xz", ".zst", ".gz", ".bz2", ""];
const DEFAULT_PRIORITY: i32 = 500;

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
}

fn not_found() -> anyhow::Error {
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

/// A release file as it was served.
struct Document {
    name: &'static str,
    text: Vec<u8>,
    /// `None` if they are in a file of their own.
    signatures: Option<Vec<Signature>>,
}

impl Repository {
    /// Whether any mirror has a release file for the suite. Verifies nothing.
    pub fn exists(&self, client: &Client) -> Result<bool> {
        Ok(self.fetch_release(client)?.is_some())
    }

    fn is_flat(&self) -> bool {
        self.suite.ends_with('/') || self.suite == "."
    }

    /// A path from the top of the repository, on each mirror.
    pub(super) fn urls_of(&self, path: &str) -> Vec<String> {
        let join = |url: &String| format!("{}/{path}", url.trim_end_matches('/'));
        self.urls.iter().map(join).collect()
    }

    /// A path from the folder of the release file, on each mirror.
    fn suite_urls(&self, path: &str) -> Vec<String> {
        let mut parts = vec![if self.is_flat() { "" } else { "dists" }];
        parts.extend(self.suite.split('/').chain([path]));
        parts.retain(|part| !matches!(*part, "" | "."));
        self.urls_of(&parts.join("/"))
    }

    fn fetch_release(&self, client: &Client) -> Result<Option<Document>> {
        let signed = match client.get(&self.suite_urls("InRelease")) {
            // A storage bucket that may not be listed says this of a file that it does not have.
            Err(error) if is_kind(&error, ErrorKind::Forbidden) => {
                return self
                    .fetch_bare_release(client)
                    .ok()
                    .flatten()
                    .ok_or(error)
                    .map(Some);
            }
            answer => answer?,
        };
        if let Some(bytes) = signed {
            let Ok((message, _)) = CleartextSignedMessage::from_armor(&bytes[..]) else {
                return Err(with_hint(
                    "its InRelease is not one whole signed message",
                    "a proxy or a login page may have answered in the repository's place",
                ));
            };
            return Ok(Some(Document {
                name: "InRelease",
                text: message.signed_text().into_bytes(),
                signatures: Some(message.signatures().to_vec()),
            }));
        }
        self.fetch_bare_release(client)
    }

    fn fetch_bare_release(&self, client: &Client) -> Result<Option<Document>> {
        let text = client.get(&self.suite_urls("Release"))?;
        Ok(text.map(|text| Document {
            name: "Release",
            text,
            signatures: None,
        }))
    }

    /// Fetches and verifies the release file.
    pub(super) fn open(&self, client: &Client) -> Result<Suite> {
        let mut suite = Suite::unverified(self.clone());
        match (self.fetch_release(client)?, &self.trust) {
            (Some(document), _) => {
                let context = format!("cannot accept its {}", document.name);
                suite.accept(client, document).context(context)?;
            }
            (None, Trust::Unsigned) => {}
            (None, Trust::Signed { .. }) => return Err(not_found()),
        }
        Ok(suite)
    }
}

/// A source, and what its release file says.
pub(super) struct Suite {
    pub source: Repository,
    /// Only an unsigned source may lack one.
    release: Option<Release>,
}

impl Suite {
    pub fn unverified(source: Repository) -> Self {
        Self {
            source,
            release: None,
        }
    }

    fn accept(&mut self, client: &Client, document: Document) -> Result<()> {
        let source = &self.source;
        if let Trust::Signed {
            keyring,
            fingerprints,
        } = &source.trust
        {
            let signatures = match document.signatures {
                Some(signatures) => signatures,
                None => detached_signatures(client, source)?,
            };
            verify(keyring, fingerprints, &signatures, &document.text)?;
        }
        let release = Release::parse(&String::from_utf8_lossy(&document.text))?;
        if matches!(source.trust, Trust::Signed { .. }) && release.files.is_empty() {
            bail!("it lists no SHA256 hashes, so its signature protects nothing");
        }
        if !source.ignore_valid_until {
            check_current(&release)?;
        }
        if !source.is_flat() {
            check_describes(&release, source)?;
        }
        self.release = Some(release);
        Ok(())
    }

    /// The source's priority. As in apt, one such as backports may ask for less than the default.
    pub fn priority(&self) -> i32 {
        let flag = |name| self.release.as_ref().is_some_and(|r| r.flag(name));
        match self.source.priority {
            DEFAULT_PRIORITY if flag("butautomaticupgrades") => 100,
            DEFAULT_PRIORITY if flag("notautomatic") => 1,
            priority => priority,
        }
    }

    /// The release file, if indexes can be checked against it.
    fn listing(&self) -> Option<&Release> {
        self.release.as_ref().filter(|r| !r.files.is_empty())
    }

    /// The folders that may hold an index for `arch`, each empty or ending in `/`.
    pub fn folders(&self, arch: &str) -> Vec<String> {
        if self.source.is_flat() {
            return vec![String::new()];
        }
        let merged = |release: &Release| release.field("no-support-for-architecture-all").is_some();
        let separate = self.listing().is_some_and(|release| !merged(release));
        let arches = [arch].into_iter().chain(separate.then_some("all"));
        let components = &self.source.components;
        arches
            .flat_map(|arch| (components.iter()).map(move |c| format!("{c}/binary-{arch}/")))
            .collect()
    }

    /// The error for a source of which neither a release file nor an index was found.
    pub fn missing_without_index(&self) -> Option<anyhow::Error> {
        self.release.is_none().then(not_found)
    }

    /// The index in one of [`Suite::folders`]; `None` if the repository has none there.
    pub fn index(&self, client: &Client, folder: &str, arch: &str) -> Result<Option<Index>> {
        let mut absent = Vec::new();
        for compression in COMPRESSIONS {
            let path = format!("{folder}Packages{compression}");
            let listed = match self.listing().map(|release| release.files.get(&path)) {
                Some(None) => continue,
                listed => listed.flatten(),
            };
            let index = self.read_index(client, &self.download(folder, &path, listed), arch);
            match index.with_context(|| format!("cannot read {path}"))? {
                Some(index) => return Ok(Some(index)),
                None => absent.extend(listed.map(|_| path)),
            }
        }
        if absent.is_empty() {
            return Ok(None);
        }
        Err(with_hint(
            format!("no mirror has {}, which it lists", quoted(absent)),
            "the mirror may be partial or in mid-update; try again, or use another",
        ))
    }

    fn download(&self, folder: &str, path: &str, listed: Option<&Listed>) -> Download {
        let mut urls = Vec::new();
        // A file named by its hash cannot change between the release file and this request.
        if let Some(listed) = listed
            && self.listing().is_some_and(|r| r.flag("acquire-by-hash"))
        {
            let by_hash = format!("{folder}by-hash/SHA256/{}", listed.sha256);
            urls = self.source.suite_urls(&by_hash);
        }
        urls.extend(self.source.suite_urls(path));
        Download {
            urls,
            sha256: listed.map(|listed| listed.sha256.clone()),
            size: listed.map(|listed| listed.size),
            ..Download::default()
        }
    }

    fn read_index(&self, client: &Client, file: &Download, arch: &str) -> Result<Option<Index>> {
        let max_size = INDEX_SIZE.get()?;
        if file.size.is_some_and(|size| size > max_size) {
            return Err(INDEX_SIZE.exceeded(max_size));
        }
        let Some(file) = client.download(file)? else {
            return Ok(None);
        };
        // The cache is on disk, whereas the system's temporary folder is often in memory.
        let records = tempfile::tempfile_in(client.cache_dir())
            .or_else(|_| tempfile::tempfile())
            .context("cannot create a temporary file")?;
        decompressed(&file.path, |text| Index::scan(text, arch, records)).map(Some)
    }
}

fn detached_signatures(client: &Client, source: &Repository) -> Result<Vec<Signature>> {
    match client.get(&source.suite_urls("Release.gpg"))? {
        Some(bytes) => read_signatures(&bytes).context("cannot read Release.gpg"),
        None => Err(with_hint(
            "it is not signed: there is no InRelease and no Release.gpg",
            "if the repository is meant to be unsigned, set `trusted = true` in place of `keyring`",
        )),
    }
}

fn check_current(release: &Release) -> Result<()> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
    if release.valid_until.is_none_or(|end| now as i64 <= end) {
        return Ok(());
    }
    let date = release.field("valid-until").unwrap_or_default();
    Err(with_hint(
        format!("it expired on {date} (Valid-Until)"),
        "check the clock and the mirror; for a snapshot, set `check_valid_until = false`",
    ))
}

/// Checks that the release file is for the suite and the components that were asked for.
fn check_describes(release: &Release, source: &Repository) -> Result<()> {
    let mut offered: Vec<&str> = (release.files.keys())
        .filter_map(|path| Some(path.split_once("/binary-")?.0))
        .chain(release.field("components").unwrap_or("").split_whitespace())
        .collect();
    offered.sort_unstable();
    offered.dedup();
    let mut wanted = source.components.iter();
    if let Some(unknown) = wanted.find(|name| !offered.contains(&name.as_str()))
        && !offered.is_empty()
    {
        return Err(with_hint(
            format!("it has no component `{unknown}`"),
            format!("its components are {}", quoted(offered)),
        ));
    }
    let names = ["suite", "codename"].map(|name| release.field(name));
    let is_ours =
        |name: &&str| source.suite == *name || source.suite.split('/').any(|p| p == *name);
    if let Some(name) = names.iter().flatten().next()
        && !names.iter().flatten().any(is_ours)
    {
        warn(format!(
            "the release file of {source} is for suite `{name}`"
        ));
    }
    Ok(())
}
