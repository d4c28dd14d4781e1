//! The result of a check. Its fields are the keys of `check --json`.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::elf::Cpu;
pub(super) use crate::model::allow::FindingKind as Kind;
use crate::model::ceiling::Version;

#[derive(Serialize)]
pub struct Verdict {
    /// There is no finding.
    pub ok: bool,
    pub(super) cpu: Cpu,
    pub findings: Vec<Finding>,
    pub(super) hints: Vec<Finding>,
    /// The findings that `[runtime] allow` accepts.
    pub(super) allowed: Vec<Allowed>,
    /// What to do about the findings.
    pub(super) remedies: Vec<String>,
    /// A warning for each entry of `allow` that matches nothing.
    pub warnings: Vec<String>,
    pub(super) host: HostNeeds,
    pub(super) files: Vec<Library>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub file: String,
    pub kind: Kind,
    pub need: String,
    /// A sentence whose subject is the file.
    pub message: String,
    pub package: Option<String>,
    /// All the files that it stands for, if it can stand for several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
}

impl Finding {
    pub fn new(kind: Kind, file: &str, need: &str, message: String) -> Self {
        Self {
            file: file.to_owned(),
            kind,
            need: need.to_owned(),
            message,
            package: None,
            files: Vec::new(),
        }
    }

    pub fn supplied_by(self, package: Option<&str>) -> Self {
        let package = package.map(str::to_owned);
        Self { package, ..self }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Allowed {
    #[serde(flatten)]
    pub finding: Finding,
    pub reason: String,
}

#[derive(Serialize)]
pub(super) struct Library {
    pub path: String,
    pub soname: Option<String>,
    pub size: u64,
    pub needs: Vec<Need>,
}

/// A need with neither `path` nor `host` is not met.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Need {
    pub name: String,
    pub path: Option<String>,
    pub host: bool,
    pub dlopen: bool,
}

/// What the host must have.
#[derive(Default, Serialize)]
pub(super) struct HostNeeds {
    pub glibc: Option<Version>,
    pub glibcxx: Option<Version>,
    pub cxxabi: Option<Version>,
    /// The newest `GCC_` version of libgcc.
    pub libgcc: Option<Version>,
    pub libraries: BTreeSet<String>,
    /// Some file calls the interpreter that imports it.
    pub python: bool,
}
