//! The kinds of findings that the check has, and `[runtime] allow`, which accepts some of them.

use std::fmt;

use anyhow::{Context, Result, ensure};
use glob::Pattern;
use serde::{Deserialize, Serialize};

use crate::report::with_hint;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    Unreadable,
    WrongCpu,
    DanglingLink,
    MissingLibrary,
    UnreachableLibrary,
    MissingDlopen,
    MissingVersion,
    MissingSymbol,
    MissingKernels,
    MissingHeader,
    EscapingPath,
    HostTooOld,
    CannotDlopen,
    ExecutableStack,
    CannotStart,
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// An entry of `allow`. Its keys are those of a finding in `check --json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Allowance {
    #[serde(alias = "finding")]
    pub kind: FindingKind,
    /// A pattern for the file's path, or for the last parts of it.
    pub file: String,
    /// A pattern for what the file lacks. Without one, every finding of that kind is accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub need: Option<String>,
    pub reason: String,
}

impl Allowance {
    pub fn validate(&self) -> Result<()> {
        ensure!(
            !self.file.trim().is_empty() && !self.reason.trim().is_empty(),
            with_hint(
                format!("the entry for {self} has an empty `file` or `reason`"),
                "name the file as the check prints it, and say why the finding does no harm"
            )
        );
        for pattern in [&self.file].into_iter().chain(&self.need) {
            Pattern::new(pattern).with_context(|| format!("`{pattern}` is not a valid pattern"))?;
        }
        Ok(())
    }

    pub fn names_file(&self, path: &str) -> bool {
        let tails = path.match_indices('/').map(|(slash, _)| &path[slash + 1..]);
        tails.chain([path]).any(|tail| matches(&self.file, tail))
    }

    pub fn accepts(&self, kind: FindingKind, path: &str, need: &str) -> bool {
        // A symbol may be named without its version.
        let names_need = |pattern: &String| {
            [need]
                .into_iter()
                .chain(need.split('@').next())
                .any(|need| matches(pattern, need))
        };
        self.kind == kind && self.names_file(path) && self.need.as_ref().is_none_or(names_need)
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    pattern == text
        || (pattern.contains(['*', '?', '['])
            && Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(text)))
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}` on `{}`", self.kind, self.file)?;
        self.need
            .iter()
            .try_for_each(|need| write!(f, " for `{need}`"))
    }
}
