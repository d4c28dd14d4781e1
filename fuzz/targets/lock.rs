//! A lock that opens can be saved, planned and explained, and any text can be repaired or refused.
#![no_main]

use accel_repo::fuzzing::{Catalog, Lock, Plan, Previous, diff, rules_of, sbom, why};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = Previous::parse(text, "lock".as_ref());
    let Ok(Some(lock)) = Lock::parse(text) else {
        return;
    };
    let _ = (sbom::cyclonedx(&lock), why::explain(&lock, "*"));
    let _ = diff::Diff::new(&Lock::default(), &lock).markdown();
    if lock.defect().is_some() {
        return;
    }
    let rules = rules_of(&lock);
    if let Some(Ok(plan)) = Catalog::new(&lock, "amd64", &rules).map(|it| Plan::new(it, "amd64")) {
        let _ = plan.roots();
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("lock");
    lock.save(&path).unwrap();
    assert_eq!(Lock::require(&path).unwrap().artifacts, lock.artifacts);
});
