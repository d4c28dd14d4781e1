//! What changed between two locks, for a terminal or a pull request.

use std::collections::{BTreeMap, BTreeSet};

use crate::apt::Version;
use crate::lock::packages::Causes;
use crate::model::{Artifact, Lock};
use crate::report;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ChangeKind {
    Added,
    Removed,
    Upgraded,
    Downgraded,
    /// The same version with another hash.
    Republished,
    /// The same file at other URLs.
    Moved,
}

impl ChangeKind {
    fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

struct Change {
    kind: ChangeKind,
    name: String,
    /// The arch of a package; the tags of a wheel.
    variant: String,
    old: String,
    new: String,
}

pub struct Diff {
    causes: Causes,
    changes: Vec<Change>,
    /// Changes that belong to no one package.
    notes: Vec<String>,
    /// The packages' bytes, before and after, where every size is known. Wheels have none recorded.
    sizes: [Option<u64>; 2],
}

/// Each artifact by its name and its variant. A wheel's arches share one entry.
fn pins(lock: &Lock) -> BTreeMap<(&str, &str), &Artifact> {
    let pins = lock.artifacts.iter().map(|artifact| {
        let tags = artifact
            .wheel()
            .and_then(|file| file.filename.splitn(3, '-').last());
        let variant = tags.map_or(&*artifact.arch, |tags| tags.trim_end_matches(".whl"));
        ((&*artifact.name, variant), artifact)
    });
    pins.collect()
}

fn is_older(new: &Artifact, old: &Artifact) -> bool {
    fn less<V: std::str::FromStr + Ord>(a: &str, b: &str) -> bool {
        a.parse::<V>().ok() < b.parse().ok()
    }
    if new.wheel().is_some() {
        less::<pep440_rs::Version>(&new.version, &old.version)
    } else {
        less::<Version>(&new.version, &old.version)
    }
}

fn compare(old: Option<&Artifact>, new: Option<&Artifact>) -> Option<(ChangeKind, String, String)> {
    let (old, new) = match (old, new) {
        (Some(old), Some(new)) => (old, new),
        (Some(old), None) => {
            return Some((ChangeKind::Removed, old.version.clone(), String::new()));
        }
        (None, new) => return Some((ChangeKind::Added, String::new(), new?.version.clone())),
    };
    if old.version != new.version {
        let kind = if is_older(new, old) {
            ChangeKind::Downgraded
        } else {
            ChangeKind::Upgraded
        };
        return Some((kind, old.version.clone(), new.version.clone()));
    }
    if old.sha256 != new.sha256 {
        let show = |pin: &Artifact| format!("{} sha256:{:.12}", pin.version, pin.sha256);
        return Some((ChangeKind::Republished, show(old), show(new)));
    }
    (old.urls != new.urls).then(|| (ChangeKind::Moved, String::new(), new.version.clone()))
}

fn notes(old: &Lock, new: &Lock) -> Vec<String> {
    let facts = |lock: &Lock| {
        let release = lock.release.clone().unwrap_or_default();
        let version = Some(release.version).filter(|version| !version.is_empty());
        let release = [
            ("release", version),
            ("graphics", release.graphics),
            ("Ubuntu snapshot", release.snapshot),
        ];
        let release = release
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_string(), value?)));
        let keys = (lock.keys.iter())
            .map(|(url, keys)| (format!("signing key at {url}"), keys.join(", ")));
        release.chain(keys).collect::<Vec<_>>()
    };
    let old: BTreeMap<_, _> = facts(old).into_iter().collect();
    let changed = facts(new)
        .into_iter()
        .filter_map(|(name, value)| match old.get(&name) {
            Some(before) if *before == value => None,
            Some(before) => Some(format!("{name}: {before} -> {value}")),
            None => Some(format!("{name}: {value}")),
        });
    changed.collect()
}

impl Diff {
    pub fn new(old: &Lock, new: &Lock) -> Self {
        let (before, after) = (pins(old), pins(new));
        let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let changes = keys.into_iter().filter_map(|key| {
            let (kind, old, new) = compare(before.get(key).copied(), after.get(key).copied())?;
            Some(Change {
                kind,
                name: key.0.into(),
                variant: key.1.into(),
                old,
                new,
            })
        });
        let mut changes: Vec<Change> = changes.collect();
        changes.sort_by_key(|change| change.kind);
        let sizes = [before, after].map(|pins| {
            let packages = pins.values().filter(|pin| pin.wheel().is_none());
            let files: BTreeMap<_, _> = packages.map(|pin| (&pin.sha256, pin.size)).collect();
            files
                .into_values()
                .try_fold(0, |sum: u64, size| sum.checked_add(size?))
        });
        Self {
            causes: Causes::new(),
            changes,
            notes: notes(old, new),
            sizes,
        }
    }

    /// Has [`Diff::text`] give these under their changes.
    pub fn with_causes(self, causes: Causes) -> Self {
        Self { causes, ..self }
    }

    /// Such as `1 added, 2 upgraded; download size 1.0 MiB -> 1.5 MiB (+512.0 KiB)`.
    fn summary(&self) -> String {
        if self.changes.is_empty() {
            return "No package changed".into();
        }
        let groups = self.changes.chunk_by(|a, b| a.kind == b.kind);
        let counts: Vec<_> = groups
            .map(|group| format!("{} {}", group.len(), group[0].kind.word()))
            .collect();
        let size = match self.sizes {
            [_, None] | [_, Some(0)] => String::new(),
            [Some(old @ 1..), Some(new)] if old != new => {
                let sign = if new < old { '-' } else { '+' };
                let [old, new, change] = [old, new, old.abs_diff(new)].map(report::size);
                format!("; download size {old} -> {new} ({sign}{change})")
            }
            [_, Some(new)] => format!("; download size {}", report::size(new)),
        };
        counts.join(", ") + &size
    }

    pub fn text(&self) -> String {
        let widest = |cell: fn(&Change) -> usize| self.changes.iter().map(cell).max().unwrap_or(0);
        let kinds = widest(|change| change.kind.word().len());
        let names = widest(|change| change.name.len());
        let variants = widest(|change| change.variant.len());
        let mut lines = self.notes.clone();
        for Change {
            kind,
            name,
            variant,
            old,
            new,
        } in &self.changes
        {
            let arrow = if old.is_empty() || new.is_empty() {
                ""
            } else {
                " -> "
            };
            lines.push(format!(
                "{:kinds$}  {name:names$}  {variant:variants$}  {old}{arrow}{new}",
                kind.word()
            ));
            let cause = self.causes.get(&(name.clone(), variant.clone()));
            lines.extend(cause.map(|cause| format!("  because {cause}")));
        }
        lines.push(self.summary());
        lines.join("\n")
    }

    pub fn markdown(&self) -> String {
        // Code spans, since `~` and `_` are common in versions and mean something in Markdown.
        let code = |text: &str| match text.replace(['`', '|', '\n'], " ") {
            text if text.is_empty() => text,
            text => format!("`{text}`"),
        };
        let mut parts = vec![format!("**{}**", self.summary().replace("->", "→"))];
        let notes: Vec<String> = self
            .notes
            .iter()
            .map(|note| format!("- {}", code(note)))
            .collect();
        parts.push(notes.join("\n"));
        let rows = self.changes.iter().map(|change| {
            let cells =
                [&change.name, &change.variant, &change.old, &change.new].map(|cell| code(cell));
            format!("\n| {} | {} |", change.kind.word(), cells.join(" | "))
        });
        if !self.changes.is_empty() {
            let head = "| Change | Package | For | Old | New |\n|---|---|---|---|---|";
            parts.push(head.to_string() + &rows.collect::<String>());
        }
        parts.retain(|part| !part.is_empty());
        parts.join("\n\n")
    }
}
