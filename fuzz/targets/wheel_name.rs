//! A wheel's name that parses is one safe path component, and can be matched against any target.
#![no_main]

use accel_repo::fuzzing::name::{WheelName, normalise};
use accel_repo::fuzzing::tags::{Platform, fit};
use accel_repo::fuzzing::version;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut words = text.split(' ');
    let [name, python, platform, tag] = std::array::from_fn(|_| words.next().unwrap_or_default());
    let _ = (version::of_tag(tag), version::specifiers(tag));
    let Ok(wheel) = name.parse::<WheelName>() else {
        return;
    };
    assert!(!name.contains(['/', '\\', '"', '\0']) && !name.starts_with(['.', '-']));
    assert_eq!(normalise(&wheel.project), wheel.project);
    assert_eq!(
        version::parse(&wheel.version.to_string()).as_ref(),
        Some(&wheel.version)
    );
    let platform = platform.parse().or_else(|_| Platform::DEFAULT.parse());
    let _ = fit(&wheel, python.parse().ok(), &platform.unwrap());
});
