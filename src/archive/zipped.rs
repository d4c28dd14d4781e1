//! Reads zips, wheels among them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};

use flate2::bufread::DeflateDecoder;
use zip::read::ZipFile;
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::codec::{INPUT_BUFFER, damaged, explain};
use super::pipe::{self, CHUNK, Part};
use super::read::{Budget, Each, Tally, refused};
use super::{Kind, Member, names};
use crate::limits::INDEX_SIZE;
use crate::report::with_hint;

/// From this size on, a member is inflated on one thread and written on another.
const WORTH_A_THREAD: u64 = 1 << 20;

pub(crate) struct Zip(ZipArchive<BufReader<File>>);

impl Zip {
    pub fn new(file: File) -> Result<Self> {
        let archive = ZipArchive::new(BufReader::new(file)).map_err(|error| match error {
            ZipError::InvalidArchive(why) => {
                damaged(format!("truncated, or not a zip ({why})")).into()
            }
            other => reworded(other),
        })?;
        Ok(Self(archive))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.file_names()
    }

    /// The whole of a member that describes the others.
    pub fn listing(&mut self, name: &str) -> Result<Vec<u8>> {
        let mut read = || {
            let file = self.0.by_name(name).map_err(reworded)?;
            let size = file.size();
            Tally::new(INDEX_SIZE)?.fits(size)?;
            let mut bytes = Vec::new();
            let mut content = Checked(file).take(size.saturating_add(1));
            content.read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 == size, damaged("its size is wrong"));
            Ok(bytes)
        };
        read().with_context(|| format!("at member `{name}`"))
    }

    pub fn members(&mut self, each: &mut Each) -> Result<()> {
        let mut budget = Budget::new()?;
        // The directory gives every size, so a refusal need not wait for the writing.
        budget.members.fits(self.0.len() as u64)?;
        let total = self.0.decompressed_size().unwrap_or(0);
        budget.bytes.fits(total.try_into().unwrap_or(u64::MAX))?;
        for index in 0..self.0.len() {
            let name = self.0.name_for_index(index).unwrap_or_default().to_owned();
            let in_member = || format!("at member `{name}`");
            let opened = self.0.by_index(index).map_err(reworded);
            let mut file = opened.with_context(in_member)?;
            let member = describe(&mut file).with_context(in_member)?;
            let mut deliver = |content: &mut dyn BufRead| budget.deliver(&member, content, each);
            // The types of named pipes and of character and block devices.
            if matches!(file.unix_mode().unwrap_or(0) >> 12, 1 | 2 | 6) && member.size == 0 {
                deliver(&mut refused("a device or named pipe"))?;
            } else if member.size < WORTH_A_THREAD {
                let capacity = CHUNK.min(member.size as usize + 1);
                deliver(&mut BufReader::with_capacity(capacity, Checked(file)))?;
            } else {
                let deflated = file.compression() == CompressionMethod::Deflated;
                let expected = file.crc32();
                drop(file);
                let archive = &mut self.0;
                let part = Part {
                    size: None,
                    open: Box::new(move || {
                        Ok(if deflated {
                            Box::new(Checked(inflated(archive.by_index_raw(index)?)))
                        } else {
                            Box::new(Checked(archive.by_index(index)?))
                        })
                    }),
                };
                pipe::with(vec![part], |content| {
                    deliver(&mut CrcChecked {
                        content,
                        found: crc32fast::Hasher::new(),
                        expected,
                        counted: 0,
                    })
                })?;
            }
        }
        Ok(())
    }
}

fn describe(file: &mut ZipFile<impl Read>) -> Result<Member> {
    // Many tools write UTF-8 names without setting the flag that says so.
    let name = str::from_utf8(file.name_raw()).unwrap_or(file.name());
    let path = names::normalise(name.as_bytes())?;
    let kind = if name.ends_with('/') {
        Kind::Directory
    } else if file.is_symlink() {
        let mut target = Vec::new();
        let mut content = Checked(&mut *file).take(names::LONGEST as u64 + 1);
        content.read_to_end(&mut target)?;
        Kind::Symlink(names::text(&target)?)
    } else {
        Kind::File
    };
    let is_file = kind == Kind::File;
    ensure!(
        !path.is_empty() || kind == Kind::Directory,
        damaged("it has no name")
    );
    Ok(Member {
        size: if is_file { file.size() } else { 0 },
        executable: is_file && file.unix_mode().is_some_and(|mode| mode & 0o111 != 0),
        path,
        kind,
    })
}

fn reworded(error: ZipError) -> anyhow::Error {
    match error {
        ZipError::Io(error) => explain(error).into(),
        ZipError::InvalidArchive(why) => damaged(why).into(),
        ZipError::FileNotFound => anyhow::anyhow!("the archive lacks it"),
        other => with_hint(other, "pack it again with deflate and no password"),
    }
}

/// Inflates from a larger buffer than the `zip` crate's, which is faster.
fn inflated(raw: impl Read) -> impl Read {
    DeflateDecoder::new(BufReader::with_capacity(INPUT_BUFFER, raw))
}

/// Checks a member's CRC on the thread that reads it, since the one that inflates is the busier.
struct CrcChecked<R> {
    content: R,
    found: crc32fast::Hasher,
    expected: u32,
    /// How many bytes of the content's buffer are in `found` already.
    counted: usize,
}

impl<R: BufRead> BufRead for CrcChecked<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let bytes = self.content.fill_buf()?;
        self.found.update(&bytes[self.counted..]);
        self.counted = bytes.len();
        if bytes.is_empty() && self.found.clone().finalize() != self.expected {
            return Err(explain(io::Error::other("its CRC is wrong")));
        }
        Ok(bytes)
    }

    fn consume(&mut self, count: usize) {
        self.counted -= count;
        self.content.consume(count);
    }
}

impl<R: BufRead> Read for CrcChecked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        pipe::read_buffered(self, buffer)
    }
}

/// A member's content, with the errors reworded.
struct Checked<R>(R);

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(explain)
    }
}
