//! Any bytes are read as a deb, a tarball, a zip or a wheel, or refused with no output.
#![no_main]

use std::{fs, io};

use accel_repo::fuzzing::install::install;
use accel_repo::fuzzing::{Options, rules, scan_package, unpack, visit};

/// A few bytes can stand for a sparse or compressed member of any size.
const LIMITS: [(&str, &str); 2] = [
    ("ACCEL_REPO_MAX_UNPACKED_SIZE", "4000000"),
    ("ACCEL_REPO_MAX_MEMBERS", "100"),
];

libfuzzer_sys::fuzz_target!(
    // SAFETY: no other thread has started.
    init: LIMITS.iter().for_each(|(name, value)| unsafe { std::env::set_var(name, value) }),
    |data: &[u8]| {
        let folder = tempfile::tempdir().unwrap();
        let [input, out, site] = ["input", "out", "site"].map(|name| folder.path().join(name));
        fs::write(&input, data).unwrap();
        let visited = visit(&input, &mut |member, content| {
            assert_eq!(io::copy(content, &mut io::sink())?, member.size);
            Ok(())
        });
        if visited.is_ok() {
            let _ = scan_package(&input, &rules(&Default::default()));
        }
        let written = [unpack(&input, &out, &Options::default()), install(&input, &site)];
        for (unpacked, folder) in written.iter().zip([&out, &site]) {
            let mut members = unpacked.iter().flat_map(|unpacked| &unpacked.members);
            assert!(members.all(|member| folder.join(&member.path).symlink_metadata().is_ok()));
        }
        let outputs = written.iter().flatten().count();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1 + outputs);
    }
);
