//! What `import` makes of rules_distroless's files is a valid manifest, and a lock that opens.
#![no_main]

use accel_repo::fuzzing::{Lock, Manifest, import, normalise_sdk};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let [input, lock] = ["input", "lock"].map(|name| folder.path().join(name));
    std::fs::write(&input, data).unwrap();
    let Ok(imported) = import::convert(&input, None, None) else {
        return;
    };
    let manifest = Manifest::parse(&imported.text, normalise_sdk).unwrap();
    assert_eq!(manifest, imported.manifest);
    if imported
        .lock
        .is_some_and(|it| it.save_incomplete(&lock).is_ok())
    {
        Lock::require(&lock).unwrap();
    }
});
