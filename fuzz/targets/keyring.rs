//! Keys and signatures, binary or armoured. None that the fuzzer makes vouches for a text that nobody signed.
#![no_main]

use accel_repo::fuzzing::keyring::{Keyring, read_signatures};
use accel_repo::fuzzing::trust::verify;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let (Ok(keyring), Ok(signatures)) = (Keyring::parse(data), read_signatures(data)) {
        assert!(!keyring.fingerprints().is_empty());
        assert!(verify(&keyring, &[], &signatures, b"Suite: unsigned").is_err());
    }
});
