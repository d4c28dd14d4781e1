//! A repository as one mirror has it: the verified release file, and the indexes that it lists.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};

use super::source::{Document, Mirror, Repository, not_found};
use super::trust::{Trust, verify};
use crate::apt::index::Index;
use crate::apt::release::{Checksum, Listed, Release};
use crate::archive::decompressed;
use crate::limits::INDEX_SIZE;
use crate::model::manifest::DEFAULT_PRIORITY;
use crate::net::{Client, Download, Downloaded};
use crate::report::{warn, with_hint};
use crate::text::quoted;

/// In the order of preference.
const COMPRESSIONS: [&str; 5] = [".xz", ".zst", ".gz", ".bz2", ""];

pub(super) struct Suite {
    pub source: Repository,
    /// Every file of the suite comes from this one.
    pub mirror: Mirror,
    /// Only an unsigned source may lack one.
    release: Option<Release>,
    /// What to warn of, if this is the mirror that is used.
    pub warnings: Vec<String>,
}

/// How much of what is wanted a mirror's release file vouches for. More is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Coverage {
    NoRelease,
    NoHashes,
    /// The release file lists this many of the indexes.
    Part(usize),
    Whole,
}

impl Suite {
    pub fn unverified(source: Repository, mirror: Mirror) -> Self {
        Self {
            source,
            mirror,
            release: None,
            warnings: Vec::new(),
        }
    }

    /// Fetches and verifies the mirror's release file.
    pub fn open(client: &Client, source: &Repository, mirror: &Mirror) -> Result<Self> {
        let mut suite = Self::unverified(source.clone(), mirror.clone());
        match (source.fetch_release(client, mirror)?, &source.trust) {
            (Some(document), _) => {
                let context = format!("cannot accept its {}", document.name);
                suite.accept(client, document).context(context)?;
            }
            (None, Trust::Unsigned) => {}
            (None, Trust::Signed { .. }) => return Err(not_found()),
        }
        Ok(suite)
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
                None => self.mirror.detached_signatures(client)?,
            };
            verify(keyring, fingerprints, &signatures, &document.text)?;
        }
        let release = Release::parse(&crate::text::decode_lossy(&document.text))?;
        if matches!(source.trust, Trust::Signed { .. }) && release.files.is_empty() {
            bail!("it lists no SHA256 or SHA512 hashes, so its signature protects nothing");
        }
        if !source.ignore_valid_until {
            check_current(&release)?;
        }
        if !source.is_flat() {
            self.warnings.extend(check_components(&release, source)?);
            self.warnings.extend(other_suite(&release, source));
        }
        if document.is_fallback {
            (self.warnings).push(format!(
                "ignoring the InRelease of {source}, which is not a signed message"
            ));
        }
        if let Some(line) = &release.skipped {
            (self.warnings).push(format!(
                "ignoring the line `{line:.80}` in the release file of {source}"
            ));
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

    pub fn coverage(&self, arches: &[String]) -> Coverage {
        let Some(release) = self.listing() else {
            return (self.release.as_ref()).map_or(Coverage::NoRelease, |_| Coverage::NoHashes);
        };
        let mut folders: Vec<String> = arches.iter().flat_map(|arch| self.folders(arch)).collect();
        folders.retain(|folder| !folder.ends_with("binary-all/"));
        let is_listed = |folder: &&String| {
            let mut paths = COMPRESSIONS
                .iter()
                .map(|end| format!("{folder}Packages{end}"));
            paths.any(|path| release.files.contains_key(&path))
        };
        match folders.iter().filter(is_listed).count() {
            count if count == folders.len() => Coverage::Whole,
            count => Coverage::Part(count),
        }
    }

    /// The warning for a source that has an index for none of `arches`.
    pub fn lack_of_indexes(&self, arches: &[String]) -> String {
        let paths = self.release.iter().flat_map(|release| release.files.keys());
        let mut offered: Vec<&str> = paths
            .filter_map(|path| path.split_once("/binary-")?.1.split_once('/'))
            .map(|(arch, _)| arch)
            .collect();
        offered.sort_unstable();
        offered.dedup();
        let lack = format!("{} has no index for {}", self.source, quoted(arches));
        if offered.is_empty() {
            lack
        } else {
            format!("{lack}; it has {}", quoted(offered))
        }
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

    /// The forms of an index that the release file lists, each with its path, the preferred one first.
    pub fn listed_files(&self, folder: &str, name: &str) -> Vec<(String, Download)> {
        let forms = COMPRESSIONS.iter().filter_map(|compression| {
            let path = format!("{folder}{name}{compression}");
            let download = self.download(folder, &path, Some(self.listing()?.files.get(&path)?));
            Some((path, download))
        });
        forms.collect()
    }

    fn download(&self, folder: &str, path: &str, listed: Option<&Listed>) -> Download {
        let mut download = Download {
            urls: vec![self.mirror.url(path)],
            route: self.mirror.route,
            ..Download::default()
        };
        let Some(Listed { checksum, size }) = listed else {
            return download;
        };
        download.size = Some(*size);
        match checksum.clone() {
            Checksum::Sha256(hash) => download.sha256 = Some(hash),
            Checksum::Sha512(hash) => download.sha512 = Some(hash),
        }
        // A file named by its hash cannot change between the release file and this request.
        if self
            .listing()
            .is_some_and(|release| release.flag("acquire-by-hash"))
        {
            let by_hash = format!(
                "{folder}by-hash/{}/{}",
                checksum.algorithm(),
                checksum.hex()
            );
            download.urls.insert(0, self.mirror.url(&by_hash));
        }
        download
    }

    fn read_index(&self, client: &Client, wanted: &Download, arch: &str) -> Result<Option<Index>> {
        let max_size = INDEX_SIZE.get()?;
        if wanted.size.is_some_and(|size| size > max_size) {
            return Err(INDEX_SIZE.exceeded(max_size));
        }
        let Some(file) = client.download(wanted)? else {
            return Ok(None);
        };
        // A compressed index shows a cut by itself.
        if file.may_be_cut && wanted.urls[0].ends_with("Packages") {
            check_ends_a_line(&file)?;
            warn(format_args!(
                "an index of {} has neither a hash nor a length, so it may be incomplete",
                self.source
            ));
        }
        // The cache is on disk, whereas the system's temporary folder is often in memory.
        let records = tempfile::tempfile_in(client.cache_dir())
            .or_else(|_| tempfile::tempfile())
            .context("cannot create a temporary file")?;
        decompressed(&file.path, |text| Index::scan(text, arch, records)).map(Some)
    }
}

fn check_ends_a_line(file: &Downloaded) -> Result<()> {
    let mut last = [0];
    if let Some(place) = file.size.checked_sub(1) {
        File::open(&file.path)?.read_exact_at(&mut last, place)?;
    }
    match last {
        [b'\n'] => Ok(()),
        _ => Err(with_hint(
            "it is cut short",
            "try again, or use another mirror",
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

/// A warning if some of the components that were asked for do not exist, and an error if none does.
fn check_components(release: &Release, source: &Repository) -> Result<Option<String>> {
    let mut offered: Vec<&str> = (release.files.keys())
        .filter_map(|path| Some(path.split_once("/binary-")?.0))
        .chain(release.field("components").unwrap_or("").split_whitespace())
        .collect();
    offered.sort_unstable();
    offered.dedup();
    let mut unknown = source.components.clone();
    unknown.retain(|name| !offered.contains(&name.as_str()));
    if unknown.is_empty() || offered.is_empty() {
        return Ok(None);
    }
    let lack = format!("has no component {}", quoted(&unknown));
    let choice = format!("its components are {}", quoted(offered));
    if unknown.len() == source.components.len() {
        return Err(with_hint(format!("it {lack}"), choice));
    }
    Ok(Some(format!("{source} {lack}; {choice}")))
}

/// A warning if the release file is for another suite than the one asked for.
fn other_suite(release: &Release, source: &Repository) -> Option<String> {
    let names = ["suite", "codename"].map(|name| release.field(name));
    let is_ours =
        |name: &&str| source.suite == *name || source.suite.split('/').any(|part| part == *name);
    let name = names.iter().flatten().next()?;
    (!names.iter().flatten().any(is_ours))
        .then(|| format!("the release file of {source} is for suite `{name}`"))
}
