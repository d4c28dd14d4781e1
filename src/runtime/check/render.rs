//! A verdict as text.

use std::fmt::{self, Write};

use super::verdict::{Finding, Kind, Verdict};
use crate::report::size;
use crate::runtime::host::is_system_library;
use crate::text::count;

/// A library that is the wrong one can lack thousands.
const SYMBOLS_SHOWN: usize = 10;

fn list(out: &mut impl Write, label: &str, findings: &[Finding]) -> fmt::Result {
    for group in findings.chunk_by(|a, b| (&a.file, a.kind) == (&b.file, b.kind)) {
        let shown = match group[0].kind {
            Kind::MissingSymbol => group.len().min(SYMBOLS_SHOWN),
            _ => group.len(),
        };
        for it in &group[..shown] {
            // A name from a file must not pass for a line of the report.
            let line = format!("{label}: {} {}", it.file, it.message);
            write!(out, "{}", line.replace('\n', "\\n"))?;
            match &it.package {
                Some(package) => writeln!(out, "; the locked package `{package}` supplies it")?,
                None => writeln!(out)?,
            }
        }
        if shown < group.len() {
            let rest = count(group.len() - shown, "more symbol");
            writeln!(out, "  and {rest}, which `--json` lists")?;
        }
    }
    Ok(())
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        list(out, "hint", &self.hints)?;
        list(out, "error", &self.findings)?;
        let host = &self.host;
        let versions = [
            ("glibc ", &host.glibc),
            ("libstdc++ with GLIBCXX_", &host.glibcxx),
            ("CXXABI_", &host.cxxabi),
        ];
        let needs: Vec<String> = (versions.iter())
            .filter_map(|(what, version)| Some(format!("{what}{}", version.as_ref()?)))
            .chain(
                host.libraries
                    .iter()
                    .filter(|it| !is_system_library(it))
                    .cloned(),
            )
            .chain(host.python.then(|| "Python".to_owned()))
            .collect();
        if !needs.is_empty() {
            writeln!(out, "The host needs {}.", needs.join(", "))?;
        }
        let verdict = match self.findings.len() {
            0 => "complete".to_owned(),
            number => count(number, "finding"),
        };
        let files = count(self.files.len(), "file");
        let total = size(self.files.iter().map(|it| it.size).sum());
        writeln!(
            out,
            "Checked {files} for {} ({total}): {verdict}.",
            self.cpu.name()
        )
    }
}
