//! How errors and warnings reach a person.

use std::fmt::Display;
use std::io::Write;

/// Builds an error that ends in a remedy.
pub fn with_hint(message: impl Display, hint: impl Display) -> anyhow::Error {
    anyhow::anyhow!("{message}\n\nhint: {hint}")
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

/// Prints a line for the person at the terminal. A closed stderr is not worth failing for.
pub fn note(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", printable(&message.to_string()));
}

pub fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}

/// An error as text: the outermost context first, and each cause indented below it.
pub fn explain(error: &anyhow::Error) -> String {
    let causes: Vec<String> = error.chain().map(ToString::to_string).collect();
    printable(&causes.join("\n  "))
}

pub fn error(error: &anyhow::Error) {
    note(format_args!("error: {}", explain(error)));
}

/// Writes a command's result to stdout.
pub fn output(data: impl Display) -> anyhow::Result<()> {
    match write!(std::io::stdout(), "{}", printable(&data.to_string())) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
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
