//! The lock's text, and files that appear whole or not at all.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::NamedTempFile;

/// JSON with sorted keys and one value a line, except that each entry of a list under `contents`
/// takes one line, which keeps a package's name near its changes in a diff.
pub(super) fn json(value: &Value) -> String {
    let mut out = String::new();
    render(value, 0, false, &mut out);
    out + "\n"
}

fn render(value: &Value, depth: usize, in_contents: bool, out: &mut String) {
    let (brackets, mut entries): (_, Vec<(Option<&str>, &Value)>) = match value {
        Value::Array(items) if !items.is_empty() => {
            (['[', ']'], items.iter().map(|item| (None, item)).collect())
        }
        Value::Object(map) if !map.is_empty() => {
            let entries = map.iter().map(|(key, item)| (Some(key.as_str()), item));
            (['{', '}'], entries.collect())
        }
        _ => return out.push_str(&value.to_string()),
    };
    entries.sort_by_key(|(key, _)| *key);
    out.push(brackets[0]);
    for (index, (key, item)) in entries.into_iter().enumerate() {
        out.push_str(if index == 0 { "\n" } else { ",\n" });
        out.push_str(&"  ".repeat(depth + 1));
        if let Some(key) = key {
            out.push_str(&format!("{}: ", Value::from(key)));
        }
        if in_contents && key.is_none() {
            out.push_str(&item.to_string());
        } else {
            render(item, depth + 1, in_contents || key == Some("contents"), out);
        }
    }
    out.push('\n');
    out.push_str(&"  ".repeat(depth));
    out.push(brackets[1]);
}

/// Replaces a file in one step. It keeps its mode, and a symlink keeps pointing at it.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let staged = stage(&path, bytes)?;
        if let Ok(old) = fs::metadata(&path) {
            if !old.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            staged.as_file().set_permissions(old.permissions())?;
        }
        staged.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a file that must not exist yet.
pub fn create(path: &Path, bytes: &[u8]) -> Result<()> {
    stage(path, bytes)
        .and_then(|staged| Ok(staged.persist_noclobber(path).map(drop)?))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn stage(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut staged = tempfile::Builder::new()
        .prefix(".accel-repo-")
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    staged.as_file_mut().write_all(bytes)?;
    staged.as_file().sync_all()?;
    Ok(staged)
}
