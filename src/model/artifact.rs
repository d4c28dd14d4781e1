//! One pinned file, whatever its format.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::manifest::names;
use super::{Contents, is_default};
use crate::net::{Download, Url};
use crate::wheel::name::WheelName;
use crate::wheel::tags::Python;

/// A file that serves several arches is one artifact for each.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    pub name: String,
    /// Debian's name. Empty only for a wheel whose lock entry names no arch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub arch: String,
    /// The lock file says this by the list that the entry is in.
    #[serde(skip)]
    pub kind: Kind,
    pub version: String,
    pub urls: Vec<String>,
    pub sha256: String,
    /// The hash that its index gives, where that is not a SHA-256.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sha512: Option<String>,
    /// The artifact's file is published under another name, version or arch than its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub odd_file_name: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub size: Option<u64>,
    #[serde(flatten)]
    pub role: Role,
    /// Whether the artifact holds files of the device compiler. One of any role may, as HIP's headers do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub compiler: bool,
    /// The locked artifacts that meet its own dependencies, sorted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends: Vec<String>,
    /// The versions that it needs of those, as in a `Depends` field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requires: String,
    /// The folder that is unpacked, with no leading `./` or `/`: the manifest's, else its source's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strip_prefix: String,
    /// The artifact's source's prefix, where the manifest's differs, so that undoing that needs no network.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source_prefix: Option<String>,
    /// The name of its `[package.NAME]` table, where that is a short form of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub table: Option<String>,
    /// Absent until it is scanned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub contents: Option<Contents>,
}

/// Why an artifact is in the lock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "RoleKeys", into = "RoleKeys")]
pub enum Role {
    /// The manifest or the SDK's release asks for it. A wheel is a root if it supplies the runtime.
    Root,
    #[default]
    Dependency,
    /// Only the device compiler needs it, so no runtime takes anything from it.
    BuildOnly,
}

impl Role {
    pub fn root_if(is_root: bool) -> Self {
        if is_root {
            Self::Root
        } else {
            Self::Dependency
        }
    }
}

/// A role as the lock file spells it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct RoleKeys {
    #[serde(skip_serializing_if = "is_default")]
    root: bool,
    #[serde(skip_serializing_if = "is_default")]
    build_only: bool,
}

impl From<RoleKeys> for Role {
    fn from(keys: RoleKeys) -> Self {
        if keys.build_only {
            Self::BuildOnly
        } else {
            Self::root_if(keys.root)
        }
    }
}

impl From<Role> for RoleKeys {
    fn from(role: Role) -> Self {
        let (root, build_only) = (role == Role::Root, role == Role::BuildOnly);
        Self { root, build_only }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Kind {
    #[default]
    Deb,
    Wheel(WheelFile),
    /// A tarball or a zip.
    Archive,
}

/// What only a wheel has.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct WheelFile {
    pub filename: String,
    /// The wheel's path inside a wheelhouse zip. The artifact's URLs and hash are then the zip's.
    pub member: Option<String>,
    /// Where it was looked for. The pin lapses when the manifest says otherwise.
    pub source: String,
    /// The Python versions that take this file; none stands for all.
    pub pythons: Vec<String>,
}

impl Artifact {
    pub fn wheel(&self) -> Option<&WheelFile> {
        match &self.kind {
            Kind::Wheel(file) => Some(file),
            Kind::Deb | Kind::Archive => None,
        }
    }

    pub fn is_root(&self) -> bool {
        self.role == Role::Root
    }

    /// Whether its libraries, headers and data are on offer to a runtime.
    pub fn supplies_runtime(&self) -> bool {
        self.is_root() || (self.wheel().is_none() && self.role == Role::Dependency)
    }

    /// Whether a whole lock has its contents.
    pub fn needs_scan(&self) -> bool {
        self.is_root() || self.wheel().is_none()
    }

    /// What no two artifacts of a lock share: the name, any wheel's file name, and the arch.
    pub fn key(&self) -> (&str, &str, &str) {
        (
            &self.name,
            self.wheel().map_or("", |file| &file.filename),
            &self.arch,
        )
    }

    /// The `NAME` of its `[package.NAME]` table, if the manifest has one.
    pub fn table_name(&self) -> &str {
        self.table.as_ref().unwrap_or(&self.name)
    }

    pub fn download(&self) -> Download {
        Download {
            urls: self.urls.clone(),
            sha256: Some(self.sha256.clone()),
            size: self.size,
            ..Download::default()
        }
    }

    /// Checks all that becomes a path, a label or a download.
    pub fn validate(&self) -> Result<()> {
        if let Some(file) = self.wheel() {
            let name: WheelName = file.filename.parse()?;
            ensure!(name.project == self.name, "its file is {}", file.filename);
            for python in &file.pythons {
                python.parse::<Python>()?;
            }
        }
        names::check_package(&self.name)?;
        names::check_version(&self.version)?;
        names::check_sha256(&self.sha256)?;
        ensure!(!self.urls.is_empty(), "it has no URL");
        for url in &self.urls {
            Url::parse_public(url)?;
        }
        if self.wheel().is_none() || !self.arch.is_empty() {
            names::check_arch(&self.arch)?;
        }
        names::prefix(&self.strip_prefix)?;
        (self.depends.iter()).try_for_each(|name| names::check_package(name))
    }
}
