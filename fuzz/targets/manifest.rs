//! `add` and `remove` change a valid manifest's roots as asked, and nothing else in it.
#![no_main]

use accel_repo::fuzzing::{Lock, Manifest, RootList, normalise_sdk};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(before) = Manifest::parse(text, normalise_sdk) else {
        return;
    };
    let without_roots = |manifest: &Manifest| Manifest {
        packages: Vec::new(),
        ..manifest.clone()
    };
    for name in ["0a", "mm", "zz"]
        .into_iter()
        .filter(|name| !text.contains(name))
    {
        let mut list = RootList::new(text.to_owned());
        list.add(&name.parse().unwrap()).unwrap();
        let added = match list.manifest() {
            // Packages need a source.
            Err(_) if before.packages.is_empty() => continue,
            added => added.unwrap(),
        };
        assert_eq!(added.packages.len(), before.packages.len() + 1);
        assert_eq!(without_roots(&added), without_roots(&before));
        list.remove(name, &Lock::default()).unwrap();
        assert_eq!(list.manifest().unwrap(), before);
    }
});
