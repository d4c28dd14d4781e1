//! The names of wheel files and of Python projects.

use std::str::FromStr;

use anyhow::{Result, anyhow, bail, ensure};
use pep440_rs::Version;

/// `NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl`, taken apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WheelName {
    pub filename: String,
    /// Normalised, as by [`normalise`].
    pub project: String,
    pub version: Version,
    /// Breaks ties between wheels that are otherwise the same.
    pub build: Option<(u64, String)>,
    pub pythons: Vec<String>,
    pub abis: Vec<String>,
    pub platforms: Vec<String>,
}

/// The form in which project names are compared (PEP 503): `Foo_.bar` is `foo-bar`.
pub fn normalise(project: &str) -> String {
    let words = project.split(['-', '_', '.']).filter(|w| !w.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

/// Whether a project may have this name (PEP 508).
pub fn is_project(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    name.starts_with(plain)
        && name.ends_with(plain)
        && name.chars().all(|c| plain(c) || "-_.".contains(c))
}

fn build_tag(text: &str) -> Result<(u64, String)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    match text[..text.len() - rest.len()].parse() {
        Ok(number) => Ok((number, rest.to_owned())),
        Err(_) => bail!("its build tag `{text}` does not start with a number"),
    }
}

fn tag_set(text: &str) -> Result<Vec<String>> {
    let tags: Vec<String> = text.split('.').map(str::to_ascii_lowercase).collect();
    ensure!(!tags.iter().any(String::is_empty), "it has an empty tag");
    Ok(tags)
}

impl FromStr for WheelName {
    type Err = anyhow::Error;

    /// A name that parses is safe as one component of a path, a label or a URL.
    fn from_str(filename: &str) -> Result<Self> {
        let Some(stem) = filename.strip_suffix(".whl") else {
            bail!("its name does not end in `.whl`");
        };
        let allowed = |c: &char| c.is_ascii_alphanumeric() || "-_.+!".contains(*c);
        if let Some(odd) = stem.chars().find(|c| !allowed(c)) {
            bail!("its name holds {odd:?}");
        }
        let parts: Vec<&str> = stem.split('-').collect();
        let (project, version, build, python, abi, platform) = match parts[..] {
            [project, version, py, abi, os] => (project, version, None, py, abi, os),
            [project, version, build, py, abi, os] => (project, version, Some(build), py, abi, os),
            _ => bail!("its name is not NAME-VERSION-PYTHON-ABI-PLATFORM.whl"),
        };
        ensure!(is_project(project), "`{project}` is not a project name");
        Ok(Self {
            filename: filename.to_owned(),
            project: normalise(project),
            version: super::version::parse(version)
                .ok_or_else(|| anyhow!("`{version}` is not a version"))?,
            build: build.map(build_tag).transpose()?,
            pythons: tag_set(python)?,
            abis: tag_set(abi)?,
            platforms: tag_set(platform)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_a_name_apart() {
        let name = "Jax_rocm7.Plugin-0.9.0+rocm7.2.0-12b-cp312-cp312-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl";
        let wheel: WheelName = name.parse().unwrap();
        assert_eq!(wheel.project, "jax-rocm7-plugin");
        assert_eq!(wheel.version.to_string(), "0.9.0+rocm7.2.0");
        assert_eq!(wheel.build, Some((12, "b".into())));
        assert_eq!(wheel.abis, ["cp312"]);
        assert_eq!(wheel.platforms.len(), 2);
    }

    #[test]
    fn says_what_is_wrong_with_a_name() {
        for (name, cause) in [
            ("a-1.tar.gz", "does not end in"),
            ("plugin.whl", "is not NAME-VERSION"),
            ("../a-1-py3-none-any.whl", "holds '/'"),
            ("._a-1-py3-none-any.whl", "not a project name"),
            ("a-one-py3-none-any.whl", "not a version"),
            ("a-18446744073709551615-py3-none-any.whl", "not a version"),
            ("a-1-x-py3-none-any.whl", "build tag"),
            ("a-1-py3.-none-any.whl", "empty tag"),
        ] {
            let error = name.parse::<WheelName>().unwrap_err().to_string();
            assert!(error.contains(cause), "{name}: {error}");
        }
    }
}
