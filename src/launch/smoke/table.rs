//! The smoke test's results as text.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::sdk::Call;

/// How many of the last lines of a failed call's output are shown.
const LINES_SHOWN: usize = 15;

pub enum Outcome {
    Passed(String),
    NotTried(String),
    Failed {
        cause: String,
        said: String,
        remedy: String,
    },
}

pub struct Row<'a> {
    pub call: &'a Call,
    pub gpu: &'a str,
    pub outcome: Outcome,
    /// The files that the call read, if it ran on the mock.
    pub files: BTreeSet<PathBuf>,
}

/// How many rows have passed, failed, and not been tried.
fn tally(rows: &[Row]) -> [usize; 3] {
    let mut counts = [0; 3];
    for row in rows {
        counts[match row.outcome {
            Outcome::Passed(_) => 0,
            Outcome::Failed { .. } => 1,
            Outcome::NotTried(_) => 2,
        }] += 1;
    }
    counts
}

pub fn is_success(rows: &[Row]) -> bool {
    let [passed, failed, _] = tally(rows);
    passed > 0 && failed == 0
}

/// `left_out` are the libraries with no row, and `taken` the files from outside the runtime.
pub fn render(
    rows: &[Row],
    left_out: &[(String, &str)],
    taken: &BTreeSet<String>,
    has_mock: bool,
) -> String {
    let line = |library: &str, call: &str, gpu: &str, result: &str| {
        format!("{library:<11}{call:<14}{gpu:<9}{result}\n")
    };
    let mut table = line("Library", "Call", "GPU", "Result");
    let (mut failures, mut not_tried) = (String::new(), String::new());
    for Row {
        call, gpu, outcome, ..
    } in rows
    {
        let subject = format!("{} {} on {gpu}", call.title, call.what);
        let result = match outcome {
            Outcome::Passed(how) => format!("ok: {how}"),
            Outcome::NotTried(reason) => {
                not_tried += &format!("  {subject}: {reason}\n");
                "not tried".into()
            }
            Outcome::Failed {
                cause,
                said,
                remedy,
            } => {
                let lines = Vec::from_iter(said.lines().filter(|line| !line.trim().is_empty()));
                failures += &format!("\n{subject} failed ({cause}):\n");
                for line in &lines[lines.len().saturating_sub(LINES_SHOWN)..] {
                    failures += &format!("  | {line:.300}\n");
                }
                failures += &format!("  fix: {remedy}\n");
                "FAILED".into()
            }
        };
        table += &line(&call.title, &call.what, gpu, &result);
    }
    for (library, reason) in left_out {
        not_tried += &format!("  {library}: {reason}\n");
    }
    table += &failures;
    if !not_tried.is_empty() {
        table += &format!("\nNot tried:\n{not_tried}");
    }
    if !taken.is_empty() {
        table +=
            "\nwarning: these came from outside the runtime, so another machine may lack them:\n";
        table.extend(taken.iter().map(|place| format!("  {place}\n")));
    }
    let [passed, failed, untried] = tally(rows);
    let mock = if has_mock {
        " On the mock, nothing is computed."
    } else {
        ""
    };
    table + &format!("\nCalls: {passed} ok, {failed} failed, {untried} not tried.{mock}\n")
}
