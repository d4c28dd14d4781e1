//! A verdict as text.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use anyhow::{Result, ensure};

use super::verdict::{Finding, Kind, Verdict};
use crate::report::{note, on_one_line, size, with_hint};
use crate::runtime::host::is_system_library;
use crate::text::{count, quoted};

/// A library that is the wrong one can lack thousands.
const SYMBOLS_SHOWN: usize = 10;
const FILES_SHOWN: usize = 40;

fn write_line(out: &mut impl Write, line: &str) -> fmt::Result {
    writeln!(out, "{}", on_one_line(line))
}

/// Each finding comes with the end of its line.
fn list<'a>(
    out: &mut impl Write,
    label: &str,
    findings: impl Iterator<Item = (&'a Finding, String)>,
) -> fmt::Result {
    let findings: Vec<_> = findings.collect();
    for group in findings.chunk_by(|(a, _), (b, _)| (&a.file, a.kind) == (&b.file, b.kind)) {
        let shown = match group[0].0.kind {
            Kind::MissingSymbol => group.len().min(SYMBOLS_SHOWN),
            _ => group.len(),
        };
        for (finding, ending) in &group[..shown] {
            write_line(
                out,
                &format!("{label}: {} {}{ending}", finding.file, finding.message),
            )?;
            let files = &finding.files;
            if files.len() > 1 {
                let rest = if files.len() > FILES_SHOWN {
                    ", and those that `--json` lists"
                } else {
                    ""
                };
                let names = files[..files.len().min(FILES_SHOWN)].join(", ");
                write_line(
                    out,
                    &format!(
                        "  {} are above it: {names}{rest}",
                        count(files.len(), "file")
                    ),
                )?;
            }
        }
        if shown < group.len() {
            let rest = count(group.len() - shown, "more symbol");
            writeln!(out, "  and {rest}, which `--json` lists")?;
        }
    }
    Ok(())
}

fn with_package(finding: &Finding) -> (&Finding, String) {
    let ending = finding
        .package
        .as_ref()
        .map(|package| format!("; the locked package `{package}` supplies it"));
    (finding, ending.unwrap_or_default())
}

impl Verdict {
    /// The hints, and the findings that the manifest allows.
    pub fn tolerated(&self) -> impl Iterator<Item = &Finding> {
        (self.hints.iter()).chain(self.allowed.iter().map(|allowed| &allowed.finding))
    }

    /// Stops a build if there is a finding. Of the hints, it prints those that have a remedy.
    pub fn conclude_build(&self, subject: &str) -> Result<()> {
        for hint in self
            .hints
            .iter()
            .filter(|hint| hint.kind == Kind::MissingHeader)
        {
            note(format_args!("hint: {} {}", hint.file, hint.message));
        }
        let kinds: BTreeSet<String> = self
            .findings
            .iter()
            .map(|finding| finding.kind.to_string())
            .collect();
        let hint = format!(
            "to accept a finding, give its `kind` (here {}), its `file` and a `reason` in `allow` under `[runtime]`; `check_on_build = false` there turns the check off",
            quoted(&kinds)
        );
        let report = self.to_string();
        ensure!(
            self.ok,
            with_hint(
                format!("the {subject} would not load:\n{}", report.trim_end()),
                hint
            )
        );
        Ok(())
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        list(
            out,
            "allowed",
            self.allowed
                .iter()
                .map(|allowed| (&allowed.finding, format!(" ({})", allowed.reason))),
        )?;
        list(out, "hint", self.hints.iter().map(with_package))?;
        list(out, "error", self.findings.iter().map(with_package))?;
        for remedy in &self.remedies {
            write_line(out, &format!("fix: {remedy}"))?;
        }
        let host = &self.host;
        let versions = [
            ("glibc ", host.glibc.as_ref()),
            ("libstdc++ with GLIBCXX_", host.glibcxx.as_ref()),
            ("CXXABI_", host.cxxabi.as_ref()),
            ("the libgcc of GCC ", host.notable_libgcc()),
        ];
        let needs: Vec<String> = (versions.into_iter())
            .filter_map(|(what, version)| Some(format!("{what}{}", version?)))
            .chain(
                host.libraries
                    .iter()
                    .filter(|name| !is_system_library(name))
                    .cloned(),
            )
            .chain(host.python.then(|| "Python".to_owned()))
            .collect();
        if !needs.is_empty() {
            write_line(out, &format!("The host needs {}.", needs.join(", ")))?;
        }
        let verdict = match self.findings.len() {
            0 => "complete".to_owned(),
            number => count(number, "finding"),
        };
        let allowed = match self.allowed.len() {
            0 => String::new(),
            number => format!(", with {number} allowed"),
        };
        let files = count(self.files.len(), "file");
        let total = size(self.files.iter().map(|file| file.size).sum());
        writeln!(
            out,
            "Checked {files} for {} ({total}): {verdict}{allowed}.",
            self.cpu.name()
        )
    }
}
