//! The names of libraries and glibc versions in a stream of bytes.

use std::collections::BTreeSet;
use std::io::{self, Read};

use memchr::memmem;

/// The longest name that is looked for.
const LONGEST: usize = 128;
/// A file with more names than this is not listing what it opens.
const MOST: usize = 10_000;
const GLIBC: &[u8] = b"\0GLIBC_2.";

/// Passes a stream through, and notes what it names.
pub struct Mentions<R> {
    stream: R,
    /// The end of what was read last, since a name may span two reads.
    tail: Vec<u8>,
    /// `libz` for each `libz.so`.
    pub stems: BTreeSet<String>,
    pub glibc_minor: u32,
}

impl<R> Mentions<R> {
    pub fn new(stream: R) -> Self {
        Self {
            stream,
            tail: Vec::new(),
            stems: BTreeSet::new(),
            glibc_minor: 0,
        }
    }

    fn search(&mut self, bytes: &[u8]) {
        let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-+.".contains(byte);
        for end in memmem::find_iter(bytes, b".so") {
            let length = bytes[..end]
                .iter()
                .rev()
                .take(LONGEST)
                .take_while(is_name)
                .count();
            let word = String::from_utf8_lossy(&bytes[end - length..end]);
            if word.starts_with("lib") && self.stems.len() < MOST {
                self.stems.insert(word.into_owned());
            }
        }
        for start in memmem::find_iter(bytes, GLIBC) {
            if let [tens @ b'1'..=b'9', ones @ b'0'..=b'9', 0, ..] = bytes[start + GLIBC.len()..] {
                self.glibc_minor = self
                    .glibc_minor
                    .max(u32::from((tens - b'0') * 10 + ones - b'0'));
            }
        }
    }
}

impl<R: Read> Read for Mentions<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        let (new, mut seam) = (&buffer[..count], std::mem::take(&mut self.tail));
        seam.extend(&new[..count.min(LONGEST)]);
        self.search(&seam);
        self.search(new);
        let last = if count > LONGEST { new } else { &seam };
        self.tail = last[last.len().saturating_sub(LONGEST)..].to_vec();
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_names_wherever_a_read_ends() {
        let text = [
            &[b' '; 300][..],
            b"\0/x/libfoo-bar.so.%d\0GLIBC_2.34\0GLIBC_2.4\0",
        ]
        .concat();
        for size in 1..text.len() {
            let mut mentions = Mentions::new(&text[..]);
            while mentions.read(&mut vec![0; size]).unwrap() > 0 {}
            assert_eq!(Vec::from_iter(mentions.stems), ["libfoo-bar"]);
            assert_eq!(mentions.glibc_minor, 34);
        }
    }
}
