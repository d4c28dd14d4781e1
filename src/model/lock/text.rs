//! The layout of a lock's JSON, which keeps diffs and merges readable.

use serde_json::Value;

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
