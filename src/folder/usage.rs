//! The lines that make a shell, CMake and Bazel use a folder or a tarball.

use std::path::Path;

use super::Recipe;
use crate::text::{bazelrc_word, shell_word};

/// The folder's own `.bazelrc`, which has no path, so that it holds after a move.
pub const BAZELRC: &str = "lib/accel/bazelrc";
/// Search paths, each with its folders.
const SEARCH_PATHS: [(&str, &[&str]); 3] = [
    ("PATH", &["/bin"]),
    ("CMAKE_PREFIX_PATH", &[""]),
    ("PKG_CONFIG_PATH", &["/lib/pkgconfig", "/share/pkgconfig"]),
];

type Variables = Vec<(&'static str, String)>;

fn exports(variables: &Variables) -> String {
    let line = |(name, value): &(_, String)| format!("export {name}={}\n", shell_word(value));
    variables.iter().map(line).collect()
}

fn repo_env(recipe: &Recipe, variables: &Variables) -> String {
    let mut text = String::new();
    for (name, value) in variables {
        let flag = format!("--repo_env={name}={}\n", bazelrc_word(value));
        text += &format!("common {flag}");
        if let Some(config) = &recipe.layout.gpus_config
            && recipe.layout.gpus_variable.as_deref() == Some(name)
        {
            text += &format!("common:{config} {flag}");
        }
    }
    text
}

/// Lines for `.bazelrc`, in a form that a shell passes over.
fn for_bazel(lines: &str) -> String {
    format!("\n: <<'For .bazelrc'\n{lines}For .bazelrc\n")
}

fn gpu_names(recipe: &Recipe) -> Vec<&'static str> {
    recipe.gpus().iter().map(|gpu| gpu.name()).collect()
}

/// The variables that have a name in this SDK, and a value.
fn named<const N: usize>(all: [(&'static Option<String>, String); N]) -> Variables {
    let set = all.into_iter().filter(|(_, value)| !value.is_empty());
    Vec::from_iter(set.filter_map(|(name, value)| Some((name.as_deref()?, value))))
}

fn changing_variables(recipe: &Recipe, identity: String) -> Variables {
    named([
        (&recipe.layout.gpus_variable, gpu_names(recipe).join(",")),
        (&recipe.layout.identity_variable, identity),
    ])
}

/// The text of [`BAZELRC`], if the SDK has any.
pub fn changing_bazelrc(recipe: &Recipe) -> Option<String> {
    Some(repo_env(
        recipe,
        &changing_variables(recipe, recipe.identity()),
    ))
    .filter(|text| !text.is_empty())
}

/// `root` is absolute. On an old host, the linker must not look for what the libraries need of glibc.
pub fn of_folder(recipe: &Recipe, root: &Path, is_host_too_old: bool) -> String {
    let root = root.to_string_lossy();
    let mut variables = named([(&recipe.layout.root_variable, root.to_string())]);
    variables.extend(changing_variables(recipe, recipe.identity()));
    let mut text = exports(&variables);
    for (name, folders) in SEARCH_PATHS {
        let first =
            Vec::from_iter(folders.iter().map(|folder| format!("{root}{folder}"))).join(":");
        text += &format!(
            "export {name}={}\"${{{name}:+:${name}}}\"\n",
            shell_word(&first)
        );
    }
    if is_host_too_old {
        text += "export LDFLAGS=\"-Wl,--allow-shlib-undefined${LDFLAGS:+ $LDFLAGS}\"\n";
    }
    let gpus = gpu_names(recipe).join(";");
    if !gpus.is_empty() {
        let entries = (recipe.layout.cmake_gpus.iter())
            .map(|entry| format!(" -D{entry}={}", shell_word(&gpus)));
        text += &format!("# For CMake:{}\n", String::from_iter(entries));
    }
    if !variables.is_empty() {
        let import = bazelrc_word(&format!("{root}/{BAZELRC}"));
        let keep_current = format!(
            "# Brings those up to date whenever the folder is made again.\ntry-import {import}\n"
        );
        text += &for_bazel(&(repo_env(recipe, &variables) + &keep_current));
    }
    text
}

pub fn of_tarball(recipe: &Recipe, url: String, sha256: String) -> String {
    let mut variables = named([(&recipe.layout.url_variable, url)]);
    variables.extend(changing_variables(recipe, sha256));
    if variables.is_empty() {
        return String::new();
    }
    exports(&variables) + &for_bazel(&repo_env(recipe, &variables))
}
