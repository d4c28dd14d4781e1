//! The check gives a verdict on any file, alone and as what another copy of it needs.
#![no_main]

use std::fs;
use std::sync::LazyLock;

use accel_repo::fuzzing::check::{GraphFormat, Options, check};

static OPTIONS: LazyLock<Options> = LazyLock::new(|| Options {
    gpu_targets: vec!["gfx90a".parse().unwrap()],
    ..Options::for_lock(None).unwrap()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    for name in ["libseed.so", "libneeded.so"] {
        fs::write(folder.path().join(name), data).unwrap();
    }
    if let Ok(verdict) = check(folder.path(), &OPTIONS) {
        let _ = (verdict.to_string(), verdict.graph(GraphFormat::Dot));
    }
});
