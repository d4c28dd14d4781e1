//! Reads a tar stream. The `tar` crate parses headers; content goes straight from the decoder's
//! buffers to the caller.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use anyhow::{Context, Result, ensure};
use tar::{Entry, EntryType};

use super::codec::{cut_short, damaged};
use super::pipe::{CHUNK, Pipe};
use super::read::{Budget, Each, refused};
use super::sparse::Sparse;
use super::{Kind, Member, names};
use crate::limits::LINE_LENGTH;
use crate::report::with_hint;

const BLOCK: usize = 512;

/// Returns any warning.
pub(super) fn members(pipe: &mut Pipe, each: &mut Each) -> Result<Option<String>> {
    if let Err(error) = ensure_tar(pipe.fill_buf()?) {
        // A damaged bzip2 block yields nonsense first, and its checksum only afterwards.
        io::copy(&mut pipe.take(1 << 20), &mut io::sink())?;
        return Err(error);
    }
    let mut budget = Budget::new()?;
    let longest_header = LINE_LENGTH.get()?;
    let (pipe, allowance, failure) = (RefCell::new(pipe), Cell::new(0), Cell::new(None));
    let mut archive = tar::Archive::new(Headers {
        pipe: &pipe,
        position: 0,
        allowance: &allowance,
        longest_header,
        failure: &failure,
    });
    let mut entries = archive.entries_with_seek()?;
    let mut warning = None;
    loop {
        allowance.set(longest_header.max(BLOCK as u64));
        let Some(entry) = entries.next() else { break };
        let mut entry = entry.map_err(|error| failure.take().unwrap_or_else(|| damaged(error)))?;
        allowance.set(u64::MAX);
        let kind = entry.header().entry_type();
        if kind.is_pax_global_extensions() || kind.as_byte() == b'V' {
            budget.members.add(1)?;
            budget.bytes.add(entry.size())?;
            continue;
        }
        let sparse = Sparse::of(&mut entry)?;
        let name = sparse.as_ref().and_then(|sparse| sparse.name.clone());
        let name = name.unwrap_or_else(|| entry.path_bytes().into_owned());
        let mut member = describe(&entry, &name)?;
        if warning.is_none() && str::from_utf8(&name).is_err() {
            let first = &member.path;
            warning = Some(format!(
                "bytes of names that are not UTF-8 became %XX, as in `{first}`"
            ));
        }
        let stored = entry.size();
        if member.kind != Kind::File {
            budget.bytes.add(stored)?;
            budget.deliver(&member, &mut io::empty(), each)?;
        } else if let Some(what) = unsupported(kind) {
            budget.deliver(&member, &mut refused(what), each)?;
        } else if kind.is_gnu_sparse() {
            budget.deliver(&member, &mut BufReader::with_capacity(CHUNK, entry), each)?;
        } else if let Some(sparse) = sparse {
            budget.bytes.add(stored.saturating_sub(sparse.size))?;
            member.size = sparse.size;
            let content = sparse.expand(BufReader::new(entry));
            let content = content.with_context(|| format!("at member `{}`", member.path))?;
            budget.deliver(&member, &mut BufReader::with_capacity(CHUNK, content), each)?;
        } else {
            let mut pipe = pipe.borrow_mut();
            budget.deliver_skippable(&member, &mut (&mut **pipe).take(stored), each)?;
            pipe.stop_jumping();
        }
    }
    // The stream's checksum comes after the padding.
    let mut pipe = pipe.borrow_mut();
    while let padding @ 1.. = pipe.fill_buf()?.len() {
        budget.bytes.add(padding as u64)?;
        pipe.consume(padding);
    }
    Ok(warning)
}

/// Tells a file of some other kind, such as an error page, from a damaged tarball.
fn ensure_tar(start: &[u8]) -> Result<()> {
    let plausible = start.get(..BLOCK).is_some_and(|block| {
        block == [0; BLOCK] || tar::Header::from_byte_slice(block).cksum().is_ok()
    });
    if plausible || start.get(257..262) == Some(b"ustar") {
        return Ok(());
    }
    let found = match &start[..start.len().min(24)] {
        [] => "it is empty".to_owned(),
        head => format!("it begins `{}`", head.escape_ascii()),
    };
    Err(with_hint(
        format!("it is not a deb, tarball or zip: {found}"),
        "check where it came from; compression must be xz, gzip, zstd, bzip2 or none",
    ))
}

fn describe(entry: &Entry<impl Read>, name: &[u8]) -> Result<Member> {
    let path = names::normalise(name)?;
    let target = entry.link_name_bytes().unwrap_or_default();
    let in_link = || format!("at link `{path}`");
    let kind = match entry.header().entry_type() {
        EntryType::Directory => Kind::Directory,
        EntryType::Regular if name.ends_with(b"/") => Kind::Directory,
        EntryType::Symlink => Kind::Symlink(names::text(&target).with_context(in_link)?),
        EntryType::Link => Kind::HardLink(names::normalise(&target).with_context(in_link)?),
        _ => Kind::File,
    };
    let is_file = kind == Kind::File;
    ensure!(
        !path.is_empty() || kind == Kind::Directory,
        damaged("a member has no name")
    );
    Ok(Member {
        size: if is_file { entry.size() } else { 0 },
        executable: is_file && entry.header().mode().map_err(damaged)? & 0o111 != 0,
        path,
        kind,
    })
}

fn unsupported(kind: EntryType) -> Option<&'static str> {
    match kind {
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => None,
        EntryType::Char | EntryType::Block => Some("a device"),
        EntryType::Fifo => Some("a named pipe"),
        _ => Some("of an unknown type"),
    }
}

/// The stream as the `tar` crate sees it, unaware of the content that was read behind its back.
struct Headers<'a, 'scope, 'env> {
    pipe: &'a RefCell<&'a mut Pipe<'scope, 'env>>,
    position: u64,
    /// What may still be read. The crate holds long names in memory, however long they are.
    allowance: &'a Cell<u64>,
    longest_header: u64,
    /// The stream's own error, as opposed to the crate's complaints about headers.
    failure: &'a Cell<Option<io::Error>>,
}

impl Headers<'_, '_, '_> {
    fn fail(&self, error: io::Error) -> io::Error {
        let copy = io::Error::other(error.to_string());
        self.failure.set(Some(error));
        copy
    }
}

impl Read for Headers<'_, '_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match self.pipe.borrow_mut().read(buffer) {
            // A whole tarball ends with a block of zeros, so the crate never sees the end.
            Ok(0) if !buffer.is_empty() => Err(cut_short()),
            Ok(count) if count as u64 > self.allowance.get() => {
                Err(io::Error::other(LINE_LENGTH.problem(self.longest_header)))
            }
            other => other,
        };
        let count = count.map_err(|error| self.fail(error))?;
        self.allowance.update(|left| left - count as u64);
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Headers<'_, '_, '_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Current(distance @ 0..) = to else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        self.position = self.position.saturating_add(distance as u64);
        let skipped = self.pipe.borrow_mut().skip_to(self.position);
        skipped.map_err(|error| self.fail(error))?;
        Ok(self.position)
    }
}
