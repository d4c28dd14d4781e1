//! A wheel's name that parses is one safe path component, and can be matched against any target.
//! The input is also read as a GPU, as the path of a kernel file, and as two of an SDK's package names.
#![no_main]

use accel_repo::fuzzing::name::{WheelName, normalise};
use accel_repo::fuzzing::tags::{Platform, fit};
use accel_repo::fuzzing::{Gfx, keeps, stands_for, targets_of, version};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut words = text.split(' ');
    let [name, python, platform, tag] = std::array::from_fn(|_| words.next().unwrap_or_default());
    let _ = (version::of_tag(tag), version::specifiers(tag));
    let _ = stands_for(name, python);
    assert!(targets_of(text).all(|target| target.starts_with("gfx") && text.contains(target)));
    for gpu in Gfx::parse_list(tag).unwrap_or_default() {
        assert_eq!(gpu.name().parse::<Gfx>().unwrap(), gpu);
        assert!(keeps(&[gpu], name) || !gpu.is_served_by(name));
    }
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
