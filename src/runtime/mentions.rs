//! The names of libraries and of glibc's versions in a file's bytes.

use std::io::{self, Read};

use memchr::memmem;

/// The longest name of a file.
pub const NAME_MAX: usize = 255;

/// A name of the form `lib….so[.N]…`.
pub struct Mention<'a> {
    pub name: &'a str,
    /// A NUL follows, so it is not the start of a format such as `libz.so.%d`.
    pub ends_string: bool,
}

/// Leaves out a name that the end of `bytes` may have cut.
pub fn library_names(bytes: &[u8]) -> impl Iterator<Item = Mention<'_>> {
    let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-+.".contains(byte);
    let is_version = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
    memmem::find_iter(bytes, b".so").filter_map(move |dot| {
        let before = bytes[..dot].iter().rev().take(NAME_MAX).take_while(is_name);
        let after = bytes[dot + 3..]
            .iter()
            .take(NAME_MAX)
            .take_while(is_version);
        let (start, end) = (dot - before.count(), dot + 3 + after.count());
        let next = *bytes.get(end)?;
        // A linker may store one string as the end of another.
        let start =
            start + memmem::find(&bytes[start..dot], b"lib").filter(|at| start + at + 3 < dot)?;
        let word = str::from_utf8(&bytes[start..end]).ok()?;
        Some(Mention {
            name: word.trim_end_matches('.'),
            ends_string: next == 0 && !word.ends_with('.'),
        })
    })
}

/// The newest two-digit symbol version of glibc: 35 for `GLIBC_2.35`. 0 if there is none.
pub fn glibc_minor(bytes: &[u8]) -> u32 {
    const START: &[u8] = b"\0GLIBC_2.";
    let minor = |start: usize| match bytes[start + START.len()..] {
        [tens @ b'1'..=b'9', ones @ b'0'..=b'9', 0, ..] => {
            u32::from((tens - b'0') * 10 + ones - b'0')
        }
        _ => 0,
    };
    memmem::find_iter(bytes, START)
        .map(minor)
        .max()
        .unwrap_or_default()
}

/// Passes a stream through, and shows it to `watch` in pieces that overlap, so that one has each name whole.
pub struct Watched<R, F> {
    stream: R,
    watch: F,
    /// The end of what was read last.
    tail: Vec<u8>,
}

impl<R: Read, F: FnMut(&[u8])> Watched<R, F> {
    pub fn new(stream: R, watch: F) -> Self {
        let tail = Vec::new();
        Self {
            stream,
            watch,
            tail,
        }
    }
}

impl<R: Read, F: FnMut(&[u8])> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        let (new, mut seam) = (&buffer[..count], std::mem::take(&mut self.tail));
        seam.extend(&new[..count.min(NAME_MAX)]);
        (self.watch)(&seam);
        (self.watch)(new);
        let last = if count > NAME_MAX { new } else { &seam };
        self.tail = last[last.len().saturating_sub(NAME_MAX)..].to_vec();
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn finds_names_wherever_a_read_ends() {
        let names = b"\0/x/libfoo-bar.so.%d\0zlibz.so.12\0lib.so\0GLIBC_2.34\0GLIBC_2.4\0";
        let text = [&[b' '; 600][..], names].concat();
        for size in 1..text.len() {
            let (mut found, mut minor) = (BTreeSet::new(), 0);
            let mut stream = Watched::new(&text[..], |bytes: &[u8]| {
                found
                    .extend(library_names(bytes).map(|one| (one.name.to_owned(), one.ends_string)));
                minor = minor.max(glibc_minor(bytes));
            });
            while stream.read(&mut vec![0; size]).unwrap() > 0 {}
            let expected = [("libfoo-bar.so".into(), false), ("libz.so.12".into(), true)];
            assert_eq!((Vec::from_iter(found), minor), (expected.into(), 34));
        }
    }
}
