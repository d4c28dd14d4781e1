//! What a search for a library asks of the sources: their `Contents` indexes, which say which
//! packages have each file, and where to download a package that is not in any solution.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, ensure};
use memchr::memmem::Finder;

use super::AptCatalog;
use crate::apt::Version;
use crate::apt::release::Checksum;
use crate::archive::decompressed;
use crate::limits::{LINE_LENGTH, UNPACKED_SIZE};
use crate::model::Artifact;
use crate::net::Client;
use crate::path::base_name;
use crate::report;

/// Hears of a file's path and of one package that has it.
pub type Visitor<'a> = &'a mut dyn FnMut(&str, &str) -> Result<()>;

/// One version of a package, as a file to download.
pub struct PackageFile {
    /// The file has one of the two hashes.
    pub package: Artifact,
    pub version: Version,
    pub source: usize,
    pub priority: i32,
}

impl AptCatalog {
    /// The versions of a package whose entries are sound, the preferred one first.
    pub fn files(&self, arch: &str, name: &str) -> Result<Vec<PackageFile>> {
        let files = self.offers(arch, name)?.into_iter().filter_map(|offer| {
            let mut package = Artifact {
                name: name.into(),
                version: offer.version.to_string(),
                urls: self
                    .source(offer.source)
                    .urls_of(&offer.stanza.url_path().ok()?),
                size: offer.stanza.size().ok()?,
                ..Artifact::default()
            };
            match offer.stanza.checksum().ok()? {
                Checksum::Sha256(hash) => package.sha256 = hash,
                Checksum::Sha512(hash) => package.sha512 = Some(hash),
            }
            Some(PackageFile {
                package,
                version: offer.version,
                source: offer.source,
                priority: offer.priority,
            })
        });
        Ok(files.collect())
    }

    /// Visits a source's files that are named like shared libraries. Returns false if the release file
    /// lists no `Contents` index for some component, or the mirror lacks one that it lists.
    pub fn shared_libraries(
        &self,
        client: &Client,
        source: usize,
        arch: &str,
        visit: Visitor,
    ) -> Result<bool> {
        let suite = self.suite(source);
        // Debian has an index for each component, and Ubuntu has one for them all.
        let components = suite.source.components.iter();
        let by_component: Vec<String> = components.map(|name| format!("{name}/")).collect();
        let mut layouts = [by_component, vec![String::new()]]
            .into_iter()
            .filter(|folders| !folders.is_empty());
        let listed = layouts.find_map(|folders| {
            let files = folders
                .iter()
                .map(|folder| suite.listed_files(folder, &format!("Contents-{arch}")));
            Some(files.collect::<Vec<_>>())
                .filter(|files| files.iter().all(|forms| !forms.is_empty()))
        });
        let Some(listed) = listed else {
            return Ok(false);
        };
        'indexes: for forms in listed {
            for (path, download) in &forms {
                let context = || format!("cannot read {path} of {}", suite.source);
                if let Some(file) = client.download(download).with_context(context)? {
                    decompressed(&file.path, |text| read(text, visit)).with_context(context)?;
                    continue 'indexes;
                }
            }
            report::warn(format_args!(
                "{} lists {}, but does not have it",
                suite.source, forms[0].0
            ));
            return Ok(false);
        }
        Ok(true)
    }
}

/// Each line is a path, white space, and `SECTION/PACKAGE` entries that commas separate.
pub fn read(text: &mut dyn BufRead, visit: Visitor) -> Result<()> {
    let (max_length, suffix, mut line) = (LINE_LENGTH.get()?, Finder::new(b".so"), Vec::new());
    // Ubuntu's list every file of every kernel, so they can be larger than any index of packages.
    let (max_size, mut size) = (UNPACKED_SIZE.get()?, 0);
    loop {
        size += line.len() as u64;
        ensure!(size <= max_size, UNPACKED_SIZE.exceeded(max_size));
        line.clear();
        match text
            .take(max_length.saturating_add(1))
            .read_until(b'\n', &mut line)? as u64
        {
            0 => return Ok(()),
            length if length > max_length => return Err(LINE_LENGTH.exceeded(max_length)),
            _ if suffix.find(&line).is_none() => continue,
            _ => {}
        }
        let line = String::from_utf8_lossy(&line);
        if let Some((path, packages)) = line.trim_end().rsplit_once([' ', '\t']) {
            let path = path
                .trim_end()
                .trim_start_matches("./")
                .trim_start_matches('/');
            if path.ends_with(".so") || base_name(path).contains(".so.") {
                packages
                    .split(',')
                    .try_for_each(|package| visit(path, base_name(package)))?;
            }
        }
    }
}
