//! Tells archives apart by their content, and holds every member to the limits.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::codec::{cut_short, damaged, decompress};
use super::pipe::{self, Part, Pipe};
use super::zipped::Zip;
use super::{Member, tarball, xz};
use crate::limits::{self, Limit};
use crate::path::base_name;
use crate::report::{Problem, with_hint};

pub(crate) use super::pipe::read_buffered;

/// A member's bytes.
pub(crate) trait Content: BufRead {
    /// Moves past bytes that are not wanted, without decoding them where the format allows.
    fn skip(&mut self, count: u64) -> io::Result<()>;
}

impl Content for &mut dyn BufRead {
    fn skip(&mut self, count: u64) -> io::Result<()> {
        if io::copy(&mut self.take(count), &mut io::sink())? == count {
            Ok(())
        } else {
            Err(cut_short())
        }
    }
}

impl Content for io::Take<&mut Pipe<'_, '_>> {
    fn skip(&mut self, count: u64) -> io::Result<()> {
        self.set_limit(self.limit().checked_sub(count).ok_or_else(cut_short)?);
        self.get_mut().jump(count)
    }
}

/// Receives a member and its content.
pub(crate) type Each<'a> = dyn FnMut(&Member, &mut dyn Content) -> Result<()> + 'a;

/// Calls `each` on every member, in the archive's order. Returns any warning.
pub(super) fn members(archive: &Path, each: &mut Each) -> Result<Option<String>> {
    let file = open(archive)?;
    let mut region = Region::whole(&file)?;
    match &region.array(0).unwrap_or([0; 8]) {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
            let each = &mut |member: &Member, content: &mut dyn Content| {
                with_inner_tar(member, content, each)
            };
            return Zip::new(file)?.members(each).map(|()| None);
        }
        b"!<arch>\n" => region = deb_payload(region)?,
        _ => {}
    }
    pipe::with(parts(region), |pipe| tarball::members(pipe, each))
}

/// Passes on a member of a zip. A wheel cannot hold links, so AMD's `rocm-sdk-devel` keeps its files
/// in a tar, which it unpacks beside itself when first used. The tar's members follow the tar.
fn with_inner_tar(member: &Member, content: &mut dyn Content, each: &mut Each) -> Result<()> {
    if !matches!(base_name(&member.path), "_devel.tar" | "_devel.tar.xz") {
        return each(member, content);
    }
    let mut copy = tempfile::tempfile().context("cannot create a temporary file")?;
    io::copy(content, &mut copy)?;
    let region = Region::whole(&copy)?;
    each(
        member,
        &mut (&mut io::BufReader::new(region) as &mut dyn BufRead),
    )?;
    pipe::with(parts(region), |pipe| tarball::members(pipe, each)).map(drop)
}

/// Lends `reader` a file's decompressed content, which other threads decode ahead of it.
pub fn decompressed<T>(
    path: &Path,
    reader: impl FnOnce(&mut dyn BufRead) -> Result<T>,
) -> Result<T> {
    let file = open(path)?;
    pipe::with(parts(Region::whole(&file)?), |pipe| reader(pipe))
}

fn parts(region: Region<'_>) -> Vec<Part<'_>> {
    let whole = Part {
        size: None,
        open: Box::new(move || Ok(decompress(region)?)),
    };
    xz::parts(region).unwrap_or_else(|| vec![whole])
}

pub(crate) fn open(archive: &Path) -> Result<File> {
    if !archive.metadata()?.is_file() {
        let hint = "name a deb, tarball, zip or wheel that is saved on disk";
        return Err(with_hint("it is not a regular file", hint));
    }
    Ok(File::open(archive)?)
}

/// Finds `data.tar*` among the members of an `ar` file.
fn deb_payload(deb: Region<'_>) -> Result<Region<'_>> {
    const HEADER: u64 = 60;
    let mut at = 8;
    while at < deb.len() {
        let header: [u8; HEADER as usize] = deb.array(at).map_err(|_| cut_short())?;
        let size = str::from_utf8(&header[48..58]).ok();
        let size: u64 = size
            .and_then(|size| size.trim().parse().ok())
            .filter(|_| header.ends_with(b"`\n"))
            .ok_or_else(|| damaged(format!("there is no ar header at byte {at}")))?;
        at += HEADER;
        ensure!(size <= deb.len() - at, cut_short());
        if header.starts_with(b"data.tar") {
            return Ok(deb.slice(at, size));
        }
        at += size.next_multiple_of(2);
    }
    Err(with_hint(
        "it is an ar archive with no `data.tar` member",
        "check that it is a whole Debian package",
    ))
}

/// A stretch of a file, which threads can read without sharing a position.
#[derive(Clone, Copy)]
pub(super) struct Region<'a> {
    file: &'a File,
    start: u64,
    end: u64,
}

impl<'a> Region<'a> {
    fn whole(file: &'a File) -> io::Result<Self> {
        let (start, end) = (0, file.metadata()?.len());
        Ok(Self { file, start, end })
    }

    pub fn len(self) -> u64 {
        self.end - self.start
    }

    pub fn slice(self, offset: u64, length: u64) -> Self {
        let start = self.start.saturating_add(offset).min(self.end);
        let end = start.saturating_add(length).min(self.end);
        Self { start, end, ..self }
    }

    pub fn array<const N: usize>(self, offset: u64) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.slice(offset, N as u64).read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

impl Read for Region<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = self.len().min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..room], self.start)?;
        self.start += count as u64;
        Ok(count)
    }
}

/// A running total that must stay within a limit.
pub(super) struct Tally {
    limit: Limit,
    bound: u64,
    total: u64,
}

impl Tally {
    pub fn new(limit: Limit) -> Result<Self> {
        let (bound, total) = (limit.get()?, 0);
        Ok(Self {
            limit,
            bound,
            total,
        })
    }

    /// Checks that there is room for `amount`, without counting it.
    pub fn fits(&self, amount: u64) -> Result<()> {
        if self.total.saturating_add(amount) > self.bound {
            return Err(self.limit.exceeded(self.bound));
        }
        Ok(())
    }

    pub fn add(&mut self, amount: u64) -> Result<()> {
        self.fits(amount)?;
        self.total = self.total.saturating_add(amount);
        Ok(())
    }
}

/// What an archive's members have cost so far, whether or not they were kept.
pub(super) struct Budget {
    pub members: Tally,
    pub bytes: Tally,
    names: Tally,
    nesting: Tally,
}

impl Budget {
    pub fn new() -> Result<Self> {
        Ok(Self {
            members: Tally::new(limits::MEMBERS)?,
            bytes: Tally::new(limits::UNPACKED_SIZE)?,
            names: Tally::new(limits::INDEX_SIZE)?,
            nesting: Tally::new(limits::NESTING)?,
        })
    }

    /// Counts a member and hands it to `each`, naming it in any error.
    pub fn deliver(
        &mut self,
        member: &Member,
        mut content: &mut dyn BufRead,
        each: &mut Each,
    ) -> Result<()> {
        self.deliver_skippable(member, &mut content, each)
    }

    /// As [`Budget::deliver`], for content that has a faster way to skip than to read.
    pub fn deliver_skippable(
        &mut self,
        member: &Member,
        content: &mut dyn Content,
        each: &mut Each,
    ) -> Result<()> {
        let left = member.size;
        self.count(member)
            .and_then(|()| each(member, &mut Exact { content, left }))
            .with_context(|| format!("at member `{}`", member.path))
    }

    fn count(&mut self, member: &Member) -> Result<()> {
        let target = match &member.kind {
            super::Kind::Symlink(target) => target.len(),
            _ => 0,
        };
        self.members.add(1)?;
        self.bytes.add(member.size)?;
        self.names.add((member.path.len() + target) as u64)?;
        self.nesting.fits(member.path.split('/').count() as u64)
    }
}

/// Content that must be exactly as long as its header said.
struct Exact<'a> {
    content: &'a mut dyn Content,
    left: u64,
}

impl BufRead for Exact<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        match self.content.fill_buf()? {
            [] if self.left > 0 => Err(cut_short()),
            more if more.len() as u64 > self.left => Err(damaged("it is larger than it claims")),
            more => Ok(more),
        }
    }

    fn consume(&mut self, count: usize) {
        self.left -= count as u64;
        self.content.consume(count);
    }
}

impl Content for Exact<'_> {
    fn skip(&mut self, count: u64) -> io::Result<()> {
        self.left = self.left.checked_sub(count).ok_or_else(cut_short)?;
        self.content.skip(count)
    }
}

impl Read for Exact<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}

/// Stands for the content of a member that we do not write, so that only keeping it is an error.
pub(super) fn refused(what: &str) -> impl BufRead + use<> {
    struct Refused(String);
    impl Read for Refused {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            let message = format!("it is {}, which is never unpacked", self.0);
            Err(io::Error::other(Problem::new(message, "exclude it")))
        }
    }
    io::BufReader::new(Refused(what.to_owned()))
}
