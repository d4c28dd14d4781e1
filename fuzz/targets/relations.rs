//! A relation survives printing and parsing, and versions are totally ordered.
#![no_main]

use accel_repo::fuzzing::Version;
use accel_repo::fuzzing::parse_list;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for dependency in parse_list(text).unwrap_or_default() {
        let printed = dependency.to_string();
        assert_eq!(parse_list(&printed).unwrap(), [dependency], "{printed}");
    }
    let versions = text.split(' ').filter_map(|word| word.parse().ok());
    let mut versions: Vec<Version> = versions.take(6).collect();
    versions.sort();
    for (index, low) in versions.iter().enumerate() {
        assert!(low.as_str().contains(low.upstream()));
        for high in &versions[index..] {
            assert!(low <= high && low.cmp(high) == high.cmp(low).reverse());
        }
    }
});
