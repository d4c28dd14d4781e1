//! Typed targets become BUILD text here, through one serializer, so that no name can become code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use serde::ser::{Serialize, SerializeStruct, Serializer};
use serde_starlark::FunctionCall;

/// The value of an attribute.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum Value {
    /// In a branch of a `select`, the attribute's default.
    #[serde(serialize_with = "none")]
    None,
    Bool(bool),
    Text(String),
    List(Vec<String>),
    Dict(BTreeMap<String, String>),
    #[serde(serialize_with = "select")]
    Select(BTreeMap<String, Value>, String),
}

fn none<S: Serializer>(serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_none()
}

fn select<S: Serializer>(
    branches: &BTreeMap<String, Value>,
    no_match_error: &str,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut call = serializer.serialize_struct("select", 2)?;
    call.serialize_field("", branches)?;
    if !no_match_error.is_empty() {
        call.serialize_field("no_match_error", no_match_error)?;
    }
    call.end()
}

impl Value {
    pub fn list<T: Into<String>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Text(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Dict(entries) => entries.is_empty(),
            Self::None => true,
            Self::Bool(value) => !value,
            Self::Select(..) => false,
        }
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        Self::Text(value.to_owned())
    }
}

impl From<String> for Value {
    fn from(value: String) -> Self {
        Self::Text(value)
    }
}

impl From<Vec<String>> for Value {
    fn from(value: Vec<String>) -> Self {
        Self::List(value)
    }
}

impl From<BTreeMap<String, String>> for Value {
    fn from(value: BTreeMap<String, String>) -> Self {
        Self::Dict(value)
    }
}

/// One call of a rule or macro.
#[derive(Debug, Clone)]
pub struct Target {
    pub kind: &'static str,
    bzl: Option<String>,
    attrs: Vec<(&'static str, Value)>,
}

impl Target {
    /// A call of a rule that is built into Bazel.
    pub fn native(kind: &'static str, name: &str) -> Self {
        Self {
            kind,
            bzl: None,
            attrs: vec![("name", name.into())],
        }
    }

    /// A call of a rule that the file at the label `bzl` defines.
    pub fn loaded(bzl: &str, kind: &'static str, name: &str) -> Self {
        Self {
            bzl: Some(bzl.to_owned()),
            ..Self::native(kind, name)
        }
    }

    /// Makes source files nameable from other packages.
    pub fn exports_files(paths: Vec<String>) -> Self {
        Self {
            kind: "exports_files",
            bzl: None,
            attrs: vec![("srcs", paths.into())],
        }
    }

    pub fn name(&self) -> &str {
        match self.get("name") {
            Some(Value::Text(name)) => name,
            _ => "",
        }
    }

    fn get(&self, attr: &str) -> Option<&Value> {
        self.attrs
            .iter()
            .find(|(name, _)| *name == attr)
            .map(|(_, value)| value)
    }

    /// Makes one target of each name from the targets of several conditions. An attribute becomes a
    /// `select` where they differ, and always if it is one of `pinned`, so that a build under any
    /// other condition fails with `no_match`.
    pub fn merge(
        conditions: impl IntoIterator<Item = (String, Vec<Self>)>,
        pinned: &[&str],
        no_match: &str,
    ) -> Vec<Self> {
        let mut by_name: BTreeMap<String, Vec<(String, Self)>> = BTreeMap::new();
        for (condition, targets) in conditions {
            for target in targets {
                by_name
                    .entry(target.name().to_owned())
                    .or_default()
                    .push((condition.clone(), target));
            }
        }
        let merge = |variants: Vec<(String, Self)>| {
            let mut merged = Self {
                attrs: Vec::new(),
                ..variants[0].1.clone()
            };
            for (attr, value) in variants.iter().flat_map(|(_, target)| &target.attrs) {
                if merged.get(attr).is_some() {
                    continue;
                }
                let same = variants
                    .iter()
                    .all(|(_, target)| target.get(attr) == Some(value));
                let branches = variants.iter().map(|(condition, target)| {
                    (
                        condition.clone(),
                        target.get(attr).cloned().unwrap_or(Value::None),
                    )
                });
                merged.attrs.push(if same && !pinned.contains(attr) {
                    (attr, value.clone())
                } else {
                    (attr, Value::Select(branches.collect(), no_match.to_owned()))
                });
            }
            merged
        };
        by_name.into_values().map(merge).collect()
    }

    /// Sets an attribute, unless the value is empty or false.
    pub fn attr(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        let value = value.into();
        if !value.is_empty() {
            self.attrs.push((name, value));
        }
        self
    }
}

impl Serialize for Target {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut call = serializer.serialize_struct(self.kind, serde_starlark::MULTILINE)?;
        for (name, value) in &self.attrs {
            call.serialize_field(name, value)?;
        }
        call.end()
    }
}

/// A BUILD file whose targets are public.
#[derive(Debug, Default)]
pub struct BuildFile {
    targets: Vec<Target>,
}

impl BuildFile {
    pub fn push(&mut self, target: Target) {
        self.targets.push(target);
    }

    pub fn render(&self) -> Result<String> {
        let mut loads: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for target in &self.targets {
            if let Some(bzl) = &target.bzl {
                loads.entry(bzl).or_default().insert(target.kind);
            }
        }
        let mut text = String::from("# Generated by accel-repo.\n\n");
        for (bzl, kinds) in &loads {
            let arguments: Vec<&str> = [*bzl].into_iter().chain(kinds.iter().copied()).collect();
            text += &serde_starlark::to_string(&FunctionCall::new("load", arguments))?;
        }
        if !loads.is_empty() {
            text.push('\n');
        }
        text += "package(default_visibility = [\"//visibility:public\"])\n";
        for target in &self.targets {
            text.push('\n');
            text += &serde_starlark::to_string(target)?;
        }
        Ok(text)
    }

    /// Writes `folder/BUILD.bazel`, creating the folder.
    pub fn write(&self, folder: &Path) -> Result<()> {
        self.write_as(&folder.join("BUILD.bazel"))
    }

    pub fn write_as(&self, path: &Path) -> Result<()> {
        let text = self.render()?;
        std::fs::create_dir_all(path.parent().unwrap_or(path))
            .and_then(|()| std::fs::write(path, text))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

impl FromIterator<Target> for BuildFile {
    fn from_iter<T: IntoIterator<Item = Target>>(targets: T) -> Self {
        Self {
            targets: targets.into_iter().collect(),
        }
    }
}
