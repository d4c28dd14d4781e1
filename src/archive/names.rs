//! Turns members' names and link targets into paths that cannot leave the output.

use crate::path::{parent, parts, push};
use anyhow::{Result, bail, ensure};

/// Linux's `PATH_MAX`: nothing longer could be opened.
pub(super) const LONGEST: usize = 4096;

/// Checks a name from an archive and gives its path, which cannot leave the folder it is joined to.
pub fn normalise(name: &[u8]) -> Result<String> {
    let name = text(name)?;
    ensure!(!name.starts_with('/'), "`{name}` is an absolute path");
    let mut path = String::with_capacity(name.len());
    for part in parts(&name) {
        ensure!(part != "..", "`{name}` climbs out of its folder with `..`");
        push(&mut path, part);
    }
    Ok(path)
}

/// A name or link target as text.
pub fn text(name: &[u8]) -> Result<String> {
    if name.len() > LONGEST {
        let start = String::from_utf8_lossy(&name[..60]);
        bail!("the name `{start}…` is longer than {LONGEST} bytes");
    }
    let text = crate::text::of_name(name);
    ensure!(!text.contains('\0'), "the name `{text}` holds a NUL byte");
    Ok(text)
}

/// What a symlink at `link` must hold to reach `target`. Any `..` comes first.
pub fn relative(link: &str, target: &str) -> String {
    let from = || parts(parent(link));
    let shared = from().zip(parts(target)).take_while(|(a, b)| a == b);
    let shared = shared.count();
    let up = from().skip(shared).map(|_| "..");
    let steps: Vec<&str> = up.chain(parts(target).skip(shared)).collect();
    if steps.is_empty() {
        return ".".to_owned();
    }
    steps.join("/")
}

/// Where a symlink at `link` leads, if its target is relative, climbs before it descends, and
/// stays under the root.
pub(super) fn follow_plainly(link: &str, target: &str) -> Option<String> {
    let mut steps = parts(target).peekable();
    let mut folder = parent(link);
    while steps.next_if_eq(&"..").is_some() {
        folder = (!folder.is_empty()).then(|| parent(folder))?;
    }
    let mut reached = folder.to_owned();
    for step in steps {
        (step != "..").then(|| push(&mut reached, step))?;
    }
    (!target.is_empty() && !target.starts_with('/')).then_some(reached)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_tidied() {
        for (name, path) in [
            (&b"./"[..], ""),
            (b"./usr//lib/./x/", "usr/lib/x"),
            (b"..a/b..", "..a/b.."),
            (br"a\x2db", r"a\x2db"),
            (b"caf\xe9", "caf%E9"),
        ] {
            assert_eq!(normalise(name).unwrap(), path);
        }
    }

    #[test]
    fn names_that_could_leave_the_output_are_refused() {
        for name in ["/x", "..", "a/../b", "./../x", "a\0b", &"a".repeat(5000)] {
            assert!(normalise(name.as_bytes()).is_err(), "{name}");
        }
    }

    #[test]
    fn relative_targets() {
        assert_eq!(relative("lib/a", "lib/b"), "b");
        assert_eq!(relative("lib/x/a", "share/x"), "../../share/x");
        assert_eq!(relative("lib/a", "lib"), ".");
        assert_eq!(relative("lib/a", ""), "..");
    }
}
