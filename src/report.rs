//! How errors and warnings reach a person.

use std::collections::BTreeSet;
use std::error::Error;
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::sync::Mutex;

/// The failures that some caller treats differently from the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// No server gave a lasting answer, as on a machine that is offline.
    Unreachable,
    /// A server answered 403.
    Forbidden,
    /// Every server says that what was asked for does not exist.
    NotFound,
    /// A later version of this tool wrote the file.
    NewerFormat,
}

/// The cause of an error, with its remedies and its kind. It displays as the cause alone.
#[derive(Debug, Clone)]
pub struct Problem {
    pub message: String,
    pub hints: Vec<String>,
    pub kind: Option<ErrorKind>,
}

impl Problem {
    pub fn new(message: impl Display, hint: impl Display) -> Self {
        Self {
            message: message.to_string(),
            hints: vec![hint.to_string()],
            kind: None,
        }
    }

    /// Puts a guess, if there is one, before the remedy.
    pub fn with_guess(mut self, guess: Option<String>) -> Self {
        self.hints.splice(..0, guess);
        self
    }

    /// The cause and its remedies, for where there is room for one line only.
    pub fn one_line(&self) -> String {
        [std::slice::from_ref(&self.message), &self.hints]
            .concat()
            .join("; ")
    }

    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self {
            kind: Some(kind),
            ..self
        }
    }

    /// Any error as one line, keeping its hints and kind.
    pub fn of(error: &anyhow::Error) -> Self {
        let found = error.chain().find_map(|cause| {
            let inside_io = || cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref();
            cause.downcast_ref::<Self>().or_else(inside_io)
        });
        Self {
            message: format!("{error:#}"),
            hints: found
                .map(|problem| problem.hints.clone())
                .unwrap_or_default(),
            kind: found.and_then(|problem| problem.kind),
        }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Problem {}

/// Builds an error that has a remedy.
pub fn with_hint(message: impl Display, hint: impl Display) -> anyhow::Error {
    Problem::new(message, hint).into()
}

/// As [`with_hint`], after a guess at what was meant, such as [`crate::text::did_you_mean`] makes.
pub fn with_guess(
    message: impl Display,
    guess: Option<String>,
    hint: impl Display,
) -> anyhow::Error {
    Problem::new(message, hint).with_guess(guess).into()
}

pub fn is_kind(error: &anyhow::Error, kind: ErrorKind) -> bool {
    Problem::of(error).kind == Some(kind)
}

/// Escapes control characters, so that text from an index or archive cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && c != '\n' && c != '\t') {
            // JSON reads this form too, so escaping leaves a JSON document valid.
            out.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            out.push(c);
        }
    }
    out
}

/// Escapes line ends, so that a name from a file cannot pass for a line of a message.
pub fn on_one_line(name: &str) -> String {
    name.replace('\n', "\\n")
}

/// Indents a message's later lines, but for its hints. A newline in a name then starts no message of its own.
fn hanging(message: impl Display) -> String {
    let text = message.to_string();
    let is_set_off =
        |line: &str| line.is_empty() || line.starts_with(' ') || line.starts_with("hint: ");
    let lines = text.split('\n').enumerate();
    let lines = lines.map(|(number, line)| {
        let indent = if number == 0 || is_set_off(line) {
            ""
        } else {
            "  "
        };
        format!("{indent}{line}")
    });
    Vec::from_iter(lines).join("\n")
}

/// Prints a line for the person at the terminal. A closed stderr is not worth failing for.
pub fn note(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&message.to_string()));
}

pub fn warn(message: impl Display) {
    note(format_args!("warning: {}", hanging(message)));
}

/// Like [`warn`], for code that one command may run many times.
pub fn warn_once(message: String) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if GIVEN
        .lock()
        .is_ok_and(|mut given| given.insert(message.clone()))
    {
        warn(message);
    }
}

/// An error as text: the outermost context first, each cause indented below it, and the hints last.
pub fn explain(error: &anyhow::Error) -> String {
    let causes: Vec<String> = error.chain().map(hanging).collect();
    let hints = Problem::of(error).hints.into_iter();
    let hints: String = hints
        .map(|hint| format!("\n\nhint: {}", hanging(hint)))
        .collect();
    printable(&(causes.join("\n  ") + &hints))
}

pub fn error(error: &anyhow::Error) {
    note(format_args!("error: {}", explain(error)));
}

/// Writes a command's result to stdout.
pub fn output(data: impl Display) -> anyhow::Result<()> {
    match write!(io::stdout(), "{}", printable(&data.to_string())) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write to stdout"))
        }
        _ => Ok(()),
    }
}

/// Formats a byte count with a binary unit, such as `1.5 MiB`.
pub fn size(bytes: u64) -> String {
    let mut value = bytes as f64;
    for unit in ["KiB", "MiB", "GiB", "TiB"] {
        value /= 1024.0;
        if bytes >= 1024 && value < 1024.0 {
            return format!("{value:.1} {unit}");
        }
    }
    format!("{bytes} B")
}
