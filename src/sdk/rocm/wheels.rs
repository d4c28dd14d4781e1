//! How wheels say which ROCm they were built for.

use anyhow::Result;

use crate::dotted::Dotted;
use crate::report::with_hint;
use crate::wheel::built_for::BuiltFor;

/// The version after `rocm` or `theRock` in a name. `rocm60` is 6.0, but `rocm10` is 10.
fn version_in(text: &str) -> Dotted {
    let text = text.to_ascii_lowercase();
    let found = text
        .match_indices("rocm")
        .chain(text.match_indices("therock"));
    let versions = found.map(|(start, word)| {
        let rest = text[start + word.len()..].trim_start_matches(['-', '_']);
        let end = rest.find(|c: char| !c.is_ascii_digit() && c != '.');
        let parts = rest[..end.unwrap_or(rest.len())].split('.');
        let numbers: Vec<u32> = parts.map_while(|n| n.parse().ok()).take(3).collect();
        match numbers[..] {
            [n @ 40..100] => vec![n / 10, n % 10],
            [n @ 400..1000] => vec![n / 100, n / 10 % 10, n % 10],
            _ => numbers,
        }
    });
    Dotted(versions.max_by_key(Vec::len).unwrap_or_default())
}

/// Asks for wheels of a ROCm version. The empty string stands for any.
pub fn built_for(text: &str) -> Result<BuiltFor> {
    let parts = text.trim().split_terminator('.').map(str::parse);
    let version = match parts.collect::<Result<Vec<u32>, _>>() {
        // `60` is how JAX's rule is asked for `jax_rocm60_plugin`.
        Ok(parts) if parts.len() == 1 => version_in(&format!("rocm{}", parts[0])),
        Ok(parts) if parts.len() <= 3 => Dotted(parts),
        _ => {
            return Err(with_hint(
                format!("`{text}` is not a ROCm version"),
                "write it as `7`, `7.2` or `7.2.0`",
            ));
        }
    };
    Ok(BuiltFor {
        sdk: "ROCm",
        version,
        version_in,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_rocm_wherever_it_is_written() {
        for (stem, zip, expected) in [
            ("jax_rocm60_plugin-0.4.34", "", "6.0"),
            ("jax_rocm7_plugin-0.6.0", "", "7"),
            ("jax_rocm10_plugin-0.11.2", "", "10"),
            ("jax_rocm7_plugin-0.8.2+rocm7.1.10", "", "7.1.10"),
            ("jax_rocm7_plugin-0.8.2+rocm7.12.0a20260101", "", "7.12.0"),
            ("jax_rocm60_plugin-0.5.0+rocm641", "", "6.4.1"),
            ("jax_rocm7_plugin-0.9.1", "w_post5_theRock7.12.zip", "7.12"),
            ("jax_rocm7_plugin-0.9.1+rocm7.2", "w_theRock7.12.zip", "7.2"),
            ("jax_rocm7_plugin-0.9.1", "w_theRock10.0.0.zip", "7"),
            ("numpy-2.0", "", ""),
        ] {
            let wheel = format!("{stem}-py3-none-any.whl").parse().unwrap();
            assert_eq!(
                built_for("")
                    .unwrap()
                    .version_of(&wheel, &[zip])
                    .to_string(),
                expected
            );
        }
    }

    #[test]
    fn rocm_matches_by_whole_numbers() {
        for (offered, wanted, possible, certain) in [
            ("7.1.10", "7.1.1", false, false),
            ("7.14", "7.1", false, false),
            ("7.1.1", "7.1", true, true),
            ("7.14", "7.14.0", true, true),
            ("7", "7.0", true, false),
            ("6.0", "60", true, true),
            ("7", "", true, true),
        ] {
            let [a, b] = [offered, wanted].map(|text| built_for(text).unwrap());
            let found = (
                b.conflict(&a.version).is_none(),
                b.is_confirmed_by(&a.version),
            );
            assert_eq!(found, (possible, certain), "{offered} for {wanted}");
        }
    }
}
