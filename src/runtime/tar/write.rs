//! Writes one tar.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tar::{Builder, EntryType, Header};

use super::{Copies, Member};
use crate::archive::compress::{Compression, Compressor};

/// The start of the year 2000. Some tools take a time of 0 for none.
const TIME: u64 = 946_684_800;
const BLOCK: u64 = 512;
/// A file up to this size passes through the buffer. The kernel copies the rest of a larger one.
const BUFFER: usize = 1 << 16;

type Tar<W> = Builder<BufWriter<W>>;

pub(super) enum Item<'a> {
    Folder,
    File(&'a Member),
    /// A hard link to a file that comes earlier.
    Link(&'a Member),
    Symlink(&'a Path),
}

/// Each item by its name in the tar.
type Entries<'a> = BTreeMap<Vec<u8>, Item<'a>>;

/// The folders above `prefix` get no entry, which would replace a base image's owner and mode.
pub(super) fn entries<'a>(
    prefix: &str,
    files: &[Copies<'a>],
    links: impl Iterator<Item = (&'a String, &'a PathBuf)>,
) -> Entries<'a> {
    let files = files.iter().flat_map(|copies| {
        copies.iter().enumerate().map(|(index, &member)| {
            let item = if index == 0 { Item::File } else { Item::Link };
            (member.path.as_os_str(), item(copies[0]))
        })
    });
    let mut entries = Entries::new();
    let links = links.map(|(path, target)| (path.as_ref(), Item::Symlink(target)));
    for (path, item) in files.chain(links) {
        let name = Path::new(prefix).join(path).into_os_string().into_vec();
        for end in memchr::memchr_iter(b'/', &name) {
            if end >= prefix.len() && !entries.contains_key(&name[..=end]) {
                entries.insert(name[..=end].to_owned(), Item::Folder);
            }
        }
        entries.insert(name, item);
    }
    entries
}

pub(super) fn layer(
    prefix: &str,
    entries: &Entries,
    compression: Option<Compression>,
    out: &Path,
) -> Result<()> {
    let file = File::create(out)?;
    match compression {
        Some(kind) => write(prefix, entries, Compressor::new(kind, file)?)?.finish()?,
        None => write(prefix, entries, file)?,
    };
    Ok(())
}

fn write<W: Write>(prefix: &str, entries: &Entries, out: W) -> Result<W> {
    let mut tar = Builder::new(BufWriter::with_capacity(4 * BUFFER, out));
    let mut head = Vec::with_capacity(BUFFER);
    for (name, entry) in entries {
        let name = Path::new(OsStr::from_bytes(name));
        let added = match entry {
            Item::Folder => {
                let mut header = header(EntryType::Directory, 0o755, 0);
                Ok(tar.append_data(&mut header, name, io::empty())?)
            }
            Item::File(member) => append_file(&mut tar, name, member, &mut head),
            Item::Link(original) => append_link(&mut tar, name, prefix, original, &mut head),
            Item::Symlink(target) => {
                let mut header = header(EntryType::Symlink, 0o777, 0);
                Ok(tar.append_link(&mut header, name, target)?)
            }
        };
        added.with_context(|| format!("cannot add `{}`", name.display()))?;
    }
    Ok((tar.into_inner()?.into_inner()).map_err(io::IntoInnerError::into_error)?)
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_mtime(TIME);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// A file's own mode says nothing: Bazel marks every output, and every remote input, as executable.
fn mode(member: &Member, head: &[u8]) -> u32 {
    if member.is_program || head.starts_with(b"\x7fELF") || head.starts_with(b"#!") {
        0o755
    } else {
        0o644
    }
}

/// Opens a member, and reads up to `length` bytes into `head`.
fn open(member: &Member, length: usize, head: &mut Vec<u8>) -> io::Result<File> {
    let file = File::open(&member.source)?;
    head.clear();
    (&file)
        .take(member.size.min(length as u64))
        .read_to_end(head)?;
    Ok(file)
}

fn append_file(
    tar: &mut Tar<impl Write>,
    name: &Path,
    member: &Member,
    head: &mut Vec<u8>,
) -> Result<()> {
    let file = open(member, BUFFER, head)?;
    // The builder writes only the header, because it would copy the content in small steps.
    let mut header = header(EntryType::Regular, mode(member, head), member.size);
    tar.append_data(&mut header, name, io::empty())?;
    let out = tar.get_mut();
    out.write_all(head)?;
    let rest = member.size - head.len() as u64;
    ensure!(
        rest == 0 || io::copy(&mut file.take(rest), out)? == rest,
        "{} shrank while it was copied",
        member.source.display()
    );
    let padding = member.size.next_multiple_of(BLOCK) - member.size;
    Ok(out.write_all(&[0; BLOCK as usize][..padding as usize])?)
}

fn append_link(
    tar: &mut Tar<impl Write>,
    name: &Path,
    prefix: &str,
    original: &Member,
    head: &mut Vec<u8>,
) -> Result<()> {
    // Some readers apply a link's mode to the file that it names.
    open(original, 4, head)?;
    let mut header = header(EntryType::Link, mode(original, head), 0);
    Ok(tar.append_link(&mut header, name, Path::new(prefix).join(&original.path))?)
}
