//! Pruning any file is refused with no output, or gives a file that serves the GPU as the input did.
//!
//! The first padding byte of the ELF header chooses the GPU, and whether the tables grow too.
#![no_main]

use std::fs;
use std::path::Path;

use accel_repo::fuzzing::{Edits, Image};
use accel_repo::fuzzing::{Gfx, Sniffer, embedded_targets, prune};

fn serves(path: &Path, gpu: Gfx) -> bool {
    let targets = embedded_targets(&Image::open(path).unwrap(), &[]).unwrap();
    gpu.runs_any(targets)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    Sniffer::new(data).finish().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let [input, once, twice] = ["input", "once", "twice"].map(|name| folder.path().join(name));
    fs::write(&input, data).unwrap();
    let choice = usize::from(data.get(9).copied().unwrap_or_default());
    let gpus = [["gfx90a", "gfx942", "gfx1031", "gfx1100"][choice % 4]
        .parse()
        .unwrap()];
    let edits = Edits {
        set_rpath: (choice & 4 != 0).then(|| "$ORIGIN".to_owned()),
        ..Edits::default()
    };
    let Ok(warnings) = prune(&input, &once, &edits, &gpus) else {
        return assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    };
    if embedded_targets(&Image::open(&input).unwrap(), &[]).is_ok_and(|all| !all.is_empty()) {
        assert_eq!(serves(&once, gpus[0]), serves(&input, gpus[0]));
    }
    // A file that stayed whole may be damaged in a way that only pruning meets.
    if !warnings.is_empty() {
        return;
    }
    prune(&once, &twice, &edits, &gpus).unwrap();
    assert!(twice.metadata().unwrap().len() <= once.metadata().unwrap().len());
});
