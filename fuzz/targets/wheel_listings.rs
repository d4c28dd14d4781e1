//! What lists wheels or their files: an index's page, GitHub's `Link` header, and RECORD.
#![no_main]

use accel_repo::fuzzing::install::record::{Record, with_rows_replaced};
use accel_repo::fuzzing::{Response, Url, github, index};

const BASE: &str = "https://index.test/simple/a/";

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = index::ending(text.as_bytes());
    for (asset, notes) in index::parse(text, Url::parse(BASE).unwrap()).unwrap_or_default() {
        assert!(asset.name.ends_with(".whl"));
        assert!(asset.sha256.is_none_or(|hash| hash.len() == 64));
        // A server's page may not make us read the machine's files.
        assert!(notes.fault.is_some() || !asset.urls[0].starts_with("file:"));
    }
    let _ = github::next_page(&Response {
        status: 200,
        url: BASE.into(),
        headers: vec![("link".into(), text.into())],
        body: Vec::new(),
        may_be_cut: false,
    });
    let _ = Record::parse(text.as_bytes());
    let unchanged = Default::default();
    assert_eq!(
        with_rows_replaced(text, &unchanged).is_empty(),
        text.is_empty()
    );
});
