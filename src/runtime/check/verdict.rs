//! The result of a check. Its fields are the keys of `check --json`.

use serde::Serialize;

use super::host;
use crate::elf::Cpu;

#[derive(Serialize)]
pub struct Verdict {
    /// There is no finding.
    pub ok: bool,
    pub(super) cpu: Cpu,
    pub(super) findings: Vec<Finding>,
    pub(super) hints: Vec<Finding>,
    pub(super) host: host::Needs,
    pub(super) files: Vec<Library>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    Unreadable,
    WrongCpu,
    DanglingLink,
    MissingLibrary,
    UnreachableLibrary,
    MissingDlopen,
    MissingVersion,
    MissingSymbol,
    MissingKernels,
    EscapingPath,
    HostTooOld,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Finding {
    pub file: String,
    pub kind: Kind,
    pub need: String,
    /// A sentence whose subject is the file.
    pub message: String,
    pub package: Option<String>,
}

impl Finding {
    pub fn new(kind: Kind, file: &str, need: &str, message: String) -> Self {
        Self {
            file: file.to_owned(),
            kind,
            need: need.to_owned(),
            message,
            package: None,
        }
    }

    pub fn supplied_by(self, package: Option<&str>) -> Self {
        let package = package.map(str::to_owned);
        Self { package, ..self }
    }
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
