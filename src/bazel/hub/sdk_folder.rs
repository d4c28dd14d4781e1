//! A hub's `:sdk`.

use super::Labels;
use crate::bazel::build_file::{Target, Value};

pub const NAME: &str = "sdk";

/// The folder is a repository of its own, which `bazel/private/sdk.bzl` declares. It holds every
/// package, so `@hub//...` leaves it out.
pub fn targets<'a>(labels: &Labels, arches: impl Iterator<Item = &'a str>) -> Vec<Target> {
    let alias = |arch| {
        let actual = format!("@{}__sdk_{arch}//:folder", labels.hub);
        let target = Target::native("alias", NAME).attr("actual", actual);
        (arch, vec![target.attr("tags", Value::list(["manual"]))])
    };
    labels.per_cpu(arches.map(alias).collect())
}
