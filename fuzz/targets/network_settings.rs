//! URLs, `NO_PROXY`, netrc and the downloader config. No message shows a URL's password.
//!
//! The input's first line is a URL, and its second a link, which is also an entry of `NO_PROXY`.
#![no_main]

use accel_repo::fuzzing::netrc::Netrc;
use accel_repo::fuzzing::proxy::exempts;
use accel_repo::fuzzing::rewrite::Rewriter;
use accel_repo::fuzzing::{Url, redact};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut parts = text.splitn(3, '\n');
    let [address, link, file] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    if let Ok(netrc) = Netrc::parse(file) {
        let _ = (netrc.login(None), netrc.login(Some(link)));
    }
    let mut rewriter = Rewriter::default();
    // The crate that compiles patterns is slow on large counts, and has its own fuzzers.
    if !file.contains('{') && file.lines().all(|line| rewriter.add(line).is_ok()) {
        let rewritten = rewriter.apply(&[address.to_owned()]);
        assert!(!rewritten.is_ok_and(|urls| urls.is_empty()));
    }
    let _ = (redact(address), Url::parse_base(address));
    let Ok(url) = Url::parse(address) else { return };
    let _ = (exempts(link, &url), url.file(), url.with_plus_encoded());
    assert!(url.target.bytes().all(|byte| byte.is_ascii_graphic()));
    assert_eq!(Url::parse(&url.full()).unwrap().full(), url.full());
    assert!(url.login().is_none() || Url::parse_public(address).is_err());
    assert!(Url::parse(&url.to_string()).unwrap().login().is_none());
    if let Ok(joined) = url.join(link) {
        assert!(link.contains("//") || joined.origin() == url.origin());
    }
});
