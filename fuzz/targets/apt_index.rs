//! A `Packages` index means the same however it arrives in pieces, and its files stay in the repository.
//! The input is also read as a `Contents` index.
#![no_main]

use std::io::BufReader;

use accel_repo::fuzzing::{Index, contents};

const ARCH: &str = "amd64";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = contents::read(&mut &*data, &mut |path, package| {
        assert!(path.contains(".so") && !package.contains(['/', ',', '\n']));
        Ok(())
    });
    let scan = |piece| {
        let input = BufReader::with_capacity(piece, data);
        Index::scan(input, ARCH, tempfile::tempfile().unwrap()).ok()
    };
    let (whole, in_pieces) = (scan(data.len() + 1), scan(3));
    assert_eq!(whole.is_some(), in_pieces.is_some());
    let Some((index, other)) = whole.zip(in_pieces) else {
        return;
    };
    assert!(index.names().eq(other.names()));
    for name in index.names().take(8) {
        let stanzas = index.find(name).unwrap();
        assert!(!stanzas.is_empty());
        for stanza in stanzas {
            assert_eq!(stanza.name(), name);
            let _ = (stanza.flaws(), stanza.version(), stanza.rank());
            let _ = (stanza.depends(ARCH), stanza.conflicts(ARCH));
            let _ = (stanza.checksum(), stanza.size());
            for (provided, _) in stanza.provides(ARCH).unwrap_or_default() {
                assert!(index.suppliers(&provided).any(|supplier| supplier == name));
            }
            if let Ok(path) = stanza.url_path() {
                assert!(path.split('/').all(|part| !["", ".", ".."].contains(&part)));
            }
        }
    }
});
