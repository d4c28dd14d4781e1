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
            return self.defect();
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
                let those: BTreeSet<&str> = those.iter().filter_map(Value::as_str).collect();
                let these = these.iter().filter_map(Value::as_str);
                let names = text::quoted(these.filter(|item| !those.contains(item)));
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
