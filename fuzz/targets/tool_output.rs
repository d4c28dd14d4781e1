//! What compilers and the mock GPU print: quoted words, search paths, lists of headers and the journal.
#![no_main]

use accel_repo::fuzzing::{Host, Inclusions, Journal, words};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    let split = words::split(&text);
    assert_eq!(words::split(&words::join(&split)), split);

    let host =
        Host::parse(&text, "/execroot/", |folder| folder.ends_with("/own")).unwrap_or_default();
    let (declared, included) = text.split_once("\n\n").unwrap_or_default();
    let mut inclusions = Inclusions::new(declared, &host);
    inclusions.add("a.hip", included);
    let unused = inclusions.unused();
    assert!(
        unused
            .split_terminator('\n')
            .all(|path| declared.contains(path))
    );

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, data).unwrap();
    let journal = Journal::read(file.path()).unwrap();
    assert!(journal.dispatches() + journal.built_in <= text.matches("dispatch\t").count());
});
