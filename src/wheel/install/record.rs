//! A wheel's RECORD: a CSV file of path, hash and size.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io::{self, BufRead, Read};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::digest::DynDigest;
use sha2::{Sha256, Sha384, Sha512};

use crate::archive::names;
use crate::archive::read::read_buffered;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Digest(Box<[u8]>);

impl Digest {
    /// `None` for a hash that the wheel specification does not allow.
    fn parse(field: &str) -> Option<Self> {
        let (algorithm, value) = field.split_once('=').unwrap_or((field, ""));
        let length = match algorithm {
            "sha256" => 32,
            "sha384" => 48,
            "sha512" => 64,
            _ => return None,
        };
        // Some tools pad the value, or use the standard alphabet.
        let value = value.trim_end_matches('=').replace('+', "-");
        let bytes = URL_SAFE_NO_PAD.decode(value.replace('/', "_")).ok();
        Some(Self(bytes.filter(|bytes| bytes.len() == length)?.into()))
    }
}

impl Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (bits, value) = (self.0.len() * 8, URL_SAFE_NO_PAD.encode(&self.0));
        write!(out, "sha{bits}={value}")
    }
}

/// The rows that name a file, each with its hash if it has a usable one. That makes checking the
/// size needless.
pub struct Record(BTreeMap<String, Option<Digest>>);

impl Record {
    pub fn parse(bytes: &[u8]) -> Self {
        let text = crate::text::decode_lossy(bytes).replace("\r\n", "\n");
        let mut hashes = BTreeMap::new();
        for row in rows(&text) {
            if let [name, hash, ..] = &row[..]
                && !hash.is_empty()
                && !name.ends_with('/')
            {
                // A name that cannot be a member's is only ever reported.
                let path = names::normalise(name.as_bytes()).unwrap_or_else(|_| name.clone());
                hashes.insert(path, Digest::parse(hash));
            }
        }
        Self(hashes)
    }

    pub fn take(&mut self, path: &str) -> Option<Digest> {
        self.0.remove(path).flatten()
    }

    /// The paths that were never taken.
    pub fn remaining(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

fn rows(text: &str) -> impl Iterator<Item = Vec<String>> {
    let mut characters = text.chars().peekable();
    std::iter::from_fn(move || {
        characters.peek()?;
        let (mut row, mut field, mut quoted) = (Vec::new(), String::new(), false);
        while let Some(character) = characters.next() {
            match character {
                '"' if quoted && characters.next_if_eq(&'"').is_some() => field.push('"'),
                '"' if quoted || field.is_empty() => quoted = !quoted,
                ',' if !quoted && row.len() < 2 => row.push(std::mem::take(&mut field)),
                '\n' if !quoted => break,
                other => field.push(other),
            }
        }
        row.push(field);
        Some(row)
    })
}

/// The RECORD of installed `files`, which is itself at `own_path`.
pub fn write(files: &BTreeMap<String, (Digest, u64)>, own_path: &str) -> String {
    let rows = files.iter();
    rows.map(|(path, (digest, size))| format!("{},{digest},{size}\n", field(path)))
        .chain([format!("{},,\n", field(own_path))])
        .collect()
}

/// A RECORD in which the rows of the `changed` files have their new digests and sizes.
pub fn with_rows_replaced(text: &str, changed: &BTreeMap<String, (Digest, u64)>) -> String {
    let row = |mut row: Vec<String>| {
        if let Some((digest, size)) = changed.get(&row[0]) {
            row.splice(1.., [digest.to_string(), size.to_string()]);
        }
        row[0] = field(&row[0]);
        row.join(",") + "\n"
    };
    rows(text).map(row).collect()
}

/// The SHA-256 digest and the size of a file.
pub fn measure(file: impl Read) -> io::Result<(Digest, u64)> {
    let mut hashing = Hashing::new(io::BufReader::with_capacity(1 << 17, file));
    io::copy(&mut hashing, &mut io::sink())?;
    Ok(hashing.finish())
}

/// A path as a CSV field.
fn field(path: &str) -> String {
    if path.contains([',', '"', '\n', '\r']) {
        format!("\"{}\"", path.replace('"', "\"\""))
    } else {
        path.to_owned()
    }
}

/// Hashes and counts what is read through it.
pub struct Hashing<R> {
    content: R,
    hasher: Box<dyn DynDigest>,
    size: u64,
    /// How much of the content's buffer is hashed already.
    hashed: usize,
}

impl<R> Hashing<R> {
    pub fn new(content: R) -> Self {
        Self {
            content,
            hasher: Box::new(Sha256::default()),
            size: 0,
            hashed: 0,
        }
    }

    /// Uses the algorithm that made `digest`, if there is one.
    pub fn like(digest: Option<&Digest>, content: R) -> Self {
        let mut hashing = Self::new(content);
        match digest.map(|digest| digest.0.len()) {
            Some(48) => hashing.hasher = Box::new(Sha384::default()),
            Some(64) => hashing.hasher = Box::new(Sha512::default()),
            _ => {}
        }
        hashing
    }

    pub fn finish(mut self) -> (Digest, u64) {
        let mut bytes = vec![0; self.hasher.output_size()];
        // This fails only for a buffer of the wrong size.
        let _ = self.hasher.finalize_into_reset(&mut bytes);
        (Digest(bytes.into()), self.size)
    }
}

impl<R: BufRead> BufRead for Hashing<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let data = self.content.fill_buf()?;
        self.hasher.update(&data[self.hashed..]);
        self.hashed = data.len();
        Ok(data)
    }

    fn consume(&mut self, count: usize) {
        self.hashed -= count;
        self.size += count as u64;
        self.content.consume(count);
    }
}

impl<R: BufRead> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}
