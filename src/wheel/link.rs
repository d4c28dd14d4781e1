//! The URLs of wheels, indexes and APIs.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::net::Url;
use crate::report::with_hint;
use crate::text::base_name;

const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const PATH: &AsciiSet = &COMPONENT.remove(b'/');

/// Makes any text one component of a URL's path.
pub fn encode(text: &str) -> String {
    percent_encode(text.as_bytes(), COMPONENT).to_string()
}

/// The `file://` URL of an absolute path.
pub fn of_path(path: &Path) -> String {
    format!(
        "file://{}",
        percent_encode(path.as_os_str().as_bytes(), PATH)
    )
}

/// The decoded last component of a URL's path.
pub fn file_name(url: &str) -> String {
    let path = url.split(['?', '#']).next().unwrap_or(url);
    percent_decode_str(base_name(path))
        .decode_utf8_lossy()
        .into_owned()
}

/// Checks a URL to which paths are appended, and which may end up in a lock.
pub fn validate_base(text: &str) -> Result<()> {
    let url = Url::parse(text)?;
    if url.login().is_some() {
        return Err(with_hint(
            format!("the URL of {url} holds a login"),
            "put the login in ~/.netrc, where Bazel finds it too",
        ));
    }
    ensure!(
        !text.contains(['?', '#']),
        "{url} has a query or a fragment"
    );
    Ok(())
}
