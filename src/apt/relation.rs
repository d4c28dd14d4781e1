//! Debian's relation syntax: `libfoo:any (>= 1.2) [amd64] | libbar, libbaz`.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};

use super::Version;
use crate::report::with_hint;

/// How a version must compare with the one in a [`Constraint`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Less,
    AtMost,
    Equal,
    AtLeast,
    Greater,
}

const OPERATORS: [(&str, Operator); 5] = [
    ("<<", Operator::Less),
    ("<=", Operator::AtMost),
    ("=", Operator::Equal),
    (">=", Operator::AtLeast),
    (">>", Operator::Greater),
];

/// The part of a relation in parentheses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Constraint {
    pub operator: Operator,
    pub version: Version,
}

/// One package name, with what is asked of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Relation {
    pub name: String,
    /// What follows a colon: `any`, `native` or an arch.
    pub qualifier: Option<String>,
    pub constraint: Option<Constraint>,
    /// The arches in brackets, each perhaps after a `!`. Empty means every arch.
    pub arches: Vec<String>,
}

/// Relations separated by `|`, of which one must hold.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dependency {
    pub alternatives: Vec<Relation>,
}

/// Parses a comma-separated field such as `Depends`.
pub fn parse_list(text: &str) -> Result<Vec<Dependency>> {
    let entries = text.split(',').filter(|entry| !entry.trim().is_empty());
    entries.map(str::parse).collect()
}

/// Whether `text` can name a package, and so is safe in a path, a label and a message.
///
/// Capitals and underscores are outside Debian's policy, but apt takes them and vendors use them.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.len() <= 200
        && text.bytes().all(is_in_names)
}

pub(super) fn is_in_names(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+-._".contains(&byte)
}

fn is_arch(text: &str) -> bool {
    is_name(text) && !text.contains(['+', '.'])
}

impl Constraint {
    pub fn allows(&self, version: &Version) -> bool {
        let order = version.cmp(&self.version);
        match self.operator {
            Operator::Less => order.is_lt(),
            Operator::AtMost => order.is_le(),
            Operator::Equal => order.is_eq(),
            Operator::AtLeast => order.is_ge(),
            Operator::Greater => order.is_gt(),
        }
    }
}

impl Relation {
    /// Any version of `name`, on every arch.
    pub fn any(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            qualifier: None,
            constraint: None,
            arches: Vec::new(),
        }
    }

    /// Just that version of `name`.
    pub fn exactly(name: impl Into<String>, version: Version) -> Self {
        let operator = Operator::Equal;
        Self {
            constraint: Some(Constraint { operator, version }),
            ..Self::any(name)
        }
    }

    pub fn allows(&self, version: &Version) -> bool {
        self.constraint.as_ref().is_none_or(|c| c.allows(version))
    }

    /// Whether a package built for `arch` can be meant, as it cannot by `libc6:i386` on amd64.
    pub fn is_native(&self, arch: &str) -> bool {
        let qualifier = self.qualifier.as_deref();
        qualifier.is_none_or(|qualifier| ["any", "native", "all", arch].contains(&qualifier))
    }

    /// Whether the list in brackets, if there is one, takes in `arch`.
    pub fn applies_to(&self, arch: &str) -> bool {
        let negated = self.arches.iter().all(|entry| entry.starts_with('!'));
        let listed = self.arches.iter().any(|entry| {
            let entry = entry.trim_start_matches('!').trim_start_matches("linux-");
            entry == "any" || entry.trim_start_matches("any-") == arch
        });
        listed != negated
    }
}

impl Dependency {
    /// The alternatives that apply to `arch`; `None` if there are none.
    pub fn for_arch(&self, arch: &str) -> Option<Self> {
        let mut alternatives = self.alternatives.clone();
        alternatives.retain(|relation| relation.applies_to(arch));
        (!alternatives.is_empty()).then_some(Self { alternatives })
    }
}

impl From<Relation> for Dependency {
    fn from(relation: Relation) -> Self {
        Self {
            alternatives: vec![relation],
        }
    }
}

impl FromStr for Constraint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let version = text.trim_start_matches(['<', '=', '>', '!']);
        let symbol = match &text[..text.len() - version.len()] {
            // dpkg still reads these old spellings, and this is what it takes them for.
            "<" => "<=",
            ">" => ">=",
            "" => "=",
            symbol => symbol,
        };
        let Some(&(_, operator)) = OPERATORS.iter().find(|(known, _)| *known == symbol) else {
            bail!("`{symbol}` is not one of the operators `<<`, `<=`, `=`, `>=` and `>>`");
        };
        let version = version.trim_start().parse()?;
        Ok(Self { operator, version })
    }
}

/// Takes a leading group such as `(…)` off `rest`, and returns what is inside it.
fn take_group<'a>(rest: &mut &'a str, open: char, close: char) -> Result<Option<&'a str>> {
    let Some(after) = rest.trim_start().strip_prefix(open) else {
        return Ok(None);
    };
    let Some((inside, after)) = after.split_once(close) else {
        bail!("`{open}` is never closed");
    };
    *rest = after;
    Ok(Some(inside))
}

fn parse_relation(text: &str) -> Result<Relation> {
    let end = text.find(|c: char| c.is_whitespace() || "([<=>,".contains(c));
    let (head, mut rest) = text.split_at(end.unwrap_or(text.len()));
    let (name, qualifier) = match head.split_once(':') {
        Some((name, qualifier)) => (name, Some(qualifier)),
        None => (head, None),
    };
    ensure!(
        is_name(name),
        "a package name starts with a letter or digit, and has only those and `+-._`"
    );
    ensure!(qualifier.is_none_or(is_arch), "an arch must follow `:`");
    let constraint = take_group(&mut rest, '(', ')')?;
    let arches = take_group(&mut rest, '[', ']')?.unwrap_or("");
    let arches: Vec<String> = arches.split_whitespace().map(String::from).collect();
    let negated = arches.first().is_some_and(|arch| arch.starts_with('!'));
    let prefix = if negated { "!" } else { "" };
    ensure!(
        (arches.iter()).all(|arch| arch.strip_prefix(prefix).is_some_and(is_arch)),
        "brackets hold arches, as in `[amd64 arm64]` or `[!arm64]`"
    );
    if !rest.trim().is_empty() {
        return Err(with_hint(
            format!("`{}` is unexpected", rest.trim().escape_debug()),
            format!("write `{name}`, `{name} (>= 1.2)` or `{name} (= 1.2-1) [amd64]`"),
        ));
    }
    Ok(Relation {
        name: name.to_owned(),
        qualifier: qualifier.map(String::from),
        constraint: constraint.map(str::parse).transpose()?,
        arches,
    })
}

impl FromStr for Relation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        parse_relation(text)
            .with_context(|| format!("`{}` is not a package relation", text.escape_debug()))
    }
}

impl FromStr for Dependency {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let alternatives = text.split('|').map(str::parse).collect::<Result<_>>()?;
        Ok(Self { alternatives })
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let entry = OPERATORS.iter().find(|entry| entry.1 == self.operator);
        write!(f, "{} {}", entry.map_or("", |entry| entry.0), self.version)
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)?;
        if let Some(qualifier) = &self.qualifier {
            write!(f, ":{qualifier}")?;
        }
        if let Some(constraint) = &self.constraint {
            write!(f, " ({constraint})")?;
        }
        if !self.arches.is_empty() {
            write!(f, " [{}]", self.arches.join(" "))?;
        }
        Ok(())
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts: Vec<String> = self.alternatives.iter().map(Relation::to_string).collect();
        f.write_str(&parts.join(" | "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_one_spelling_that_reads_back() {
        for (text, printed) in [
            ("comgr(>=1.2.0)", "comgr (>= 1.2.0)"),
            (" a|b ", "a | b"),
            (
                "g++:any( <<1:2~a )[ amd64\tarm64 ]",
                "g++:any (<< 1:2~a) [amd64 arm64]",
            ),
            ("a (< 1) | a (> 2) | a (3)", "a (<= 1) | a (>= 2) | a (= 3)"),
        ] {
            let dependency: Dependency = text.parse().unwrap();
            assert_eq!(dependency.to_string(), printed);
            assert_eq!(printed.parse::<Dependency>().unwrap(), dependency);
        }
    }

    #[test]
    fn refuses_what_is_not_a_relation() {
        let texts = ";a|;a b;a, b;a=1;a (== 1);a (>= );a (1;a:;a [x !y];../a;-a;a\"";
        for text in texts.split(';') {
            assert!(text.parse::<Dependency>().is_err(), "{text}");
        }
    }

    #[test]
    fn brackets_select_arches() {
        let applies = |text: &str| text.parse::<Relation>().unwrap().applies_to("arm64");
        for text in ["a", "a [amd64 arm64]", "a [!amd64]", "a [linux-any]"] {
            assert!(applies(text), "{text}");
        }
        for text in ["a [amd64]", "a [!i386 !arm64]", "a [any-amd64]"] {
            assert!(!applies(text), "{text}");
        }
    }
}
