//! Any bytes are read as a HIP object or refused, and an edit that fails changes nothing.
#![no_main]

use accel_repo::fuzzing::relocatable::{Relocatable, give_own_names};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = Relocatable::read(data);
    let mut edited = data.to_vec();
    match give_own_names(&mut edited, "id") {
        Ok(()) => drop(Relocatable::read(&edited)),
        Err(_) => assert_eq!(edited, data),
    }
});
