//! Whatever its names and links, a tarball writes nothing outside the output and links nowhere else.
//!
//! The input's first line is the prefix to strip. Each further line is `KIND NAME [TARGET]`.
#![no_main]

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use accel_repo::fuzzing::{Options, names::normalise, unpack};
use tar::{EntryType, Header};
use walkdir::WalkDir;

/// The output lies deeper in the sandbox than an input can climb, so even a bug does no harm.
const CLIMBS: usize = 5;
const DEPTH: usize = 2 * CLIMBS;

/// An absolute name is moved into the sandbox too.
fn put(field: &mut [u8], name: &[u8], sandbox: &Path) {
    let root = if name.starts_with(b"/") {
        sandbox.as_os_str().as_bytes()
    } else {
        b""
    };
    for (to, from) in field.iter_mut().zip(root.iter().chain(name)) {
        *to = *from;
    }
}

fn tarball<'a>(lines: impl Iterator<Item = &'a [u8]>, sandbox: &Path) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for line in lines {
        let mut words = line.split(|byte| *byte == b' ');
        let [kind, name, target] = std::array::from_fn(|_| words.next().unwrap_or_default());
        let (kind, content): (_, &[u8]) = match kind {
            b"d" => (EntryType::Directory, b""),
            b"s" => (EntryType::Symlink, b""),
            b"h" => (EntryType::Link, b""),
            _ => (EntryType::Regular, b"content"),
        };
        let mut header = Header::new_gnu();
        put(&mut header.as_old_mut().name, name, sandbox);
        put(&mut header.as_old_mut().linkname, target, sandbox);
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content).unwrap();
    }
    builder.into_inner().unwrap()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(path) = normalise(data) {
        assert!(path.is_empty() || path.split('/').all(|part| !["", ".", ".."].contains(&part)));
    }
    if data.windows(2).filter(|pair| pair == b"..").count() > CLIMBS {
        return;
    }
    let temporary = tempfile::tempdir().unwrap();
    let sandbox = temporary.path().canonicalize().unwrap();
    let parent = sandbox.join("_/".repeat(DEPTH));
    let (archive, out) = (sandbox.join("in.tar"), parent.join("out"));
    let mut lines = data.split(|byte| *byte == b'\n');
    let prefix = String::from_utf8_lossy(lines.next().unwrap_or_default());
    let bytes = tarball(lines.take(12), &sandbox);
    fs::create_dir_all(&parent).unwrap();
    fs::write(&archive, &bytes).unwrap();

    let options = Options {
        strip_prefix: &prefix,
        ..Options::default()
    };
    let unpacked = unpack(&archive, &out, &options);

    let entries = WalkDir::new(&sandbox)
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let (inside, outside): (Vec<_>, Vec<_>) = entries.partition(|path| path.starts_with(&out));
    assert_eq!(outside.len(), DEPTH + 2, "{outside:?}");
    assert_eq!(fs::read(&archive).unwrap(), bytes);
    let Ok(unpacked) = unpacked else {
        return assert!(inside.is_empty(), "a failure left {inside:?}");
    };
    for path in &inside {
        assert!(
            !path.read_link().is_ok_and(|target| target.is_absolute()),
            "{path:?}"
        );
        assert!(
            path.canonicalize()
                .ok()
                .is_none_or(|real| real.starts_with(&out)),
            "{path:?}"
        );
    }
    let written = inside
        .iter()
        .filter(|path| path.is_symlink() || path.is_file());
    assert_eq!(written.count(), unpacked.members.len());
});
