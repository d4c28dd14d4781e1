//! An edit of any file is refused with no output, or gives a file that can be edited again.
//!
//! The first padding byte of the ELF header chooses the edits.
#![no_main]

use std::fs;

use accel_repo::fuzzing::{Edits, patch, scan};

fn edits(choice: u8) -> Edits {
    let pick = |bit: u8, text: &str| (choice >> bit & 1 == 0).then(|| text.to_owned());
    let pair = |bit, old, new: &str| pick(bit, old).map(|old| (old, new.to_owned()));
    Edits {
        soname: pick(0, "libfuzzed.so.1"),
        add_needed: pick(1, "libadded.so").into_iter().collect(),
        remove_needed: pick(2, "libm.so.6").into_iter().collect(),
        replace_needed: pair(3, "libc.so.6", "libother.so.6").into_iter().collect(),
        set_rpath: pick(4, "$ORIGIN"),
        add_rpath: pick(5, "$ORIGIN/../lib").into_iter().collect(),
        rename_dynamic_symbols: [pair(6, "puts", "imported"), pair(7, "own", "exported")]
            .into_iter()
            .flatten()
            .collect(),
        clear_execstack: choice.count_ones() % 2 == 1,
        ..Edits::default()
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = scan(&mut &*data);
    let folder = tempfile::tempdir().unwrap();
    let [input, once, twice] = ["input", "once", "twice"].map(|name| folder.path().join(name));
    fs::write(&input, data).unwrap();
    let edits = edits(data.get(9).copied().unwrap_or_default());
    if patch(&input, &once, &edits).is_err() {
        return assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
    patch(&once, &twice, &edits).unwrap();
    assert!(twice.metadata().unwrap().len() <= once.metadata().unwrap().len());
});
