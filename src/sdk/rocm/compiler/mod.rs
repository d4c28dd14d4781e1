//! The HIP compiler: which packages have it, which of their files it needs, and how it is run.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::sdk::compiler::CompilerPackages;

pub mod cut;
pub mod facts;
pub mod plan;
pub mod relocatable;

/// How the folder of HIP's headers ends, in a package and in a runtime.
pub const HEADERS: &str = "include/hip";
/// The library that compiled kernels register with.
pub const RUNTIME_LIBRARY: &str = "libamdhip64.so";

pub fn packages() -> &'static [CompilerPackages] {
    #[derive(Deserialize)]
    struct Table {
        packages: Vec<CompilerPackages>,
    }
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        toml::from_str(include_str!("packages.toml")).expect("the embedded tables are valid")
    });
    &TABLE.packages
}
