//! Paths as archives, locks and runtimes have them: relative, `/`-separated text. The top is `""`.

/// In a glob over paths, `*` stays within a name.
pub const GLOB_OPTIONS: glob::MatchOptions = glob::MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

/// The part after the last slash.
pub fn base_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// The parts of a path or link target that move somewhere.
pub fn parts(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}

/// Appends `rest`, with a slash where one is needed.
pub fn push(path: &mut String, rest: &str) {
    if !path.is_empty() && !rest.is_empty() {
        path.push('/');
    }
    path.push_str(rest);
}

pub fn join(folder: &str, rest: &str) -> String {
    let mut path = folder.to_owned();
    push(&mut path, rest);
    path
}

/// The folder that holds a path; empty at the top.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The folders above `path`, outermost first, and then `path` itself.
pub fn lineage(path: &str) -> impl Iterator<Item = &str> {
    let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
    folders.chain([path])
}

/// The rest of `path`, if it is `folder` or lies in it.
pub fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    match path.strip_prefix(folder)? {
        rest if folder.is_empty() || rest.is_empty() => Some(rest),
        rest => rest.strip_prefix('/'),
    }
}

/// A relative path without `.`, and with `..` only at its start.
pub fn simplify(path: &str) -> String {
    let mut parts = Vec::new();
    for part in self::parts(path) {
        match parts.last() {
            Some(last) if part == ".." && *last != ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_ends_at_a_slash() {
        assert_eq!(below("opt/x", "opt/x/lib"), Some("lib"));
        assert_eq!(below("opt/x", "opt/x"), Some(""));
        assert_eq!(below("opt/x", "opt/xy/lib"), None);
        assert_eq!(below("", "opt"), Some("opt"));
    }
}
