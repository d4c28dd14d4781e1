//! A release file yields only real hashes, and means the same with CRLF.
#![no_main]

use accel_repo::fuzzing::Release;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(release) = Release::parse(text) else {
        return;
    };
    for listed in release.files.values() {
        let hash = listed.checksum.hex();
        assert!(matches!(hash.len(), 64 | 128));
        assert!(hash.bytes().all(|byte| b"0123456789abcdef".contains(&byte)));
    }
    if !text.contains('\r') {
        let again = Release::parse(&text.replace('\n', "\r\n")).unwrap();
        assert_eq!(again.files, release.files);
        assert_eq!(again.valid_until, release.valid_until);
    }
});
