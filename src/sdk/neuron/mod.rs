//! Neuron's table in a manifest.

use anyhow::{Result, ensure};

use super::{table, ubuntu};
use crate::dotted::dotted;
use crate::model::manifest::Neuron;
use crate::net::Url;

#[cfg(feature = "lock")]
pub mod release;

const LATEST: &str = "latest";

/// Checks `[neuron]` and gives it one spelling.
pub fn normalise(neuron: &mut Neuron) -> Result<()> {
    let Some(text) = &mut neuron.release else {
        return table::forbid(&[
            ("distro", &neuron.distro),
            ("instance", &neuron.instance),
            ("snapshot", &neuron.snapshot),
            ("release_map", &neuron.release_map),
        ]);
    };
    *text = text.trim().to_lowercase();
    if text != LATEST {
        let mut numbers = table::number(text, "neuron", "2.24.0")?;
        numbers.resize(3, 0);
        *text = dotted(&numbers);
    }
    if let Some(instance) = &mut neuron.instance {
        // `trn1n.32xlarge` has the chips of `trn1`, which is all that the map lists.
        let family = instance.trim().split('.').next().unwrap_or_default();
        let chips = family.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        ensure!(
            !chips.is_empty(),
            "`{instance}` is not an instance type such as inf2 or trn1"
        );
        *instance = chips.to_lowercase();
    }
    neuron.distro = Some(ubuntu::codename(neuron.distro.as_deref())?);
    neuron.snapshot = neuron
        .snapshot
        .as_deref()
        .map(ubuntu::snapshot)
        .transpose()?;
    neuron
        .release_map
        .as_deref()
        .map_or(Ok(()), |url| Url::parse_setting(url).map(drop))
}
