//! Whether a lock still stands for its manifest.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Lock;
use crate::model::manifest::Manifest;
use crate::text;

impl Lock {
    /// Why this lock does not match the manifest; `None` if it does.
    pub fn staleness(&self, manifest: &Manifest) -> Option<String> {
        let Some(locked) = &self.manifest else {
            return Some("it was not made from this manifest".into());
        };
        if locked == manifest {
            return self.missing_dependency();
        }
        let json = |manifest| serde_json::to_value(manifest).unwrap_or_default();
        let mut changes = Vec::new();
        compare("", &json(locked), &json(manifest), &mut changes);
        if changes.len() > 4 {
            let more = changes.split_off(3).len();
            changes.push(format!("and {more} more"));
        }
        Some(format!("the manifest changed: {}", changes.join("; ")))
    }

    /// A dependency that the lock names and lacks, as a merge or a hand edit can leave.
    pub fn missing_dependency(&self) -> Option<String> {
        self.artifacts.iter().find_map(|package| {
            let is_absent = |name: &&String| self.package(name, &package.arch).is_none();
            let absent = package.depends.iter().find(is_absent)?;
            Some(format!(
                "it lacks `{absent}`, which `{}` needs",
                package.name
            ))
        })
    }
}

fn compare(path: &str, old: &Value, new: &Value, changes: &mut Vec<String>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(a), Value::Object(b)) => {
            for key in a.keys().chain(b.keys()).collect::<BTreeSet<_>>() {
                let inner = format!("{path}.{key}");
                compare(inner.trim_start_matches('.'), &old[key], &new[key], changes);
            }
        }
        (Value::String(old), Value::String(new)) => {
            changes.push(format!("`{path}` went from {old} to {new}"));
        }
        (Value::Array(old), Value::Array(new)) => {
            let before = changes.len();
            for (verb, these, those) in [("gained", new, old), ("lost", old, new)] {
                let only = these.iter().filter(|item| !those.contains(item));
                let names = text::quoted(only.filter_map(Value::as_str));
                if !names.is_empty() {
                    changes.push(format!("`{path}` {verb} {names}"));
                }
            }
            if changes.len() == before {
                changes.push(format!("`{path}` differs"));
            }
        }
        (Value::Null, _) => changes.push(format!("`{path}` is new")),
        (_, Value::Null) => changes.push(format!("`{path}` is gone")),
        _ => changes.push(format!("`{path}` differs")),
    }
}
