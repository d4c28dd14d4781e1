//! A lock as a CycloneDX bill of materials.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Lock, LockedPackage};
use crate::net::Url;
use crate::text::hex;

/// The `bom-ref` of the whole.
const WHOLE: &str = "lock";
/// A word of a URL's host or path, and the package URL namespace that it implies.
const PUBLISHERS: [(&str, &str); 6] = [
    ("radeon", "amd"),
    ("amd", "amd"),
    ("rocm", "amd"),
    ("neuron", "aws"),
    ("ubuntu", "ubuntu"),
    ("debian", "debian"),
];
const PURL_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b'~')
    .remove(b':');

/// CycloneDX 1.6. One lock always gives the same document: it has no timestamp.
pub fn cyclonedx(lock: &Lock) -> Value {
    let (mut components, mut dependencies, mut roots) = (Vec::new(), Vec::new(), Vec::new());
    // A rules_distroless lock does not say which packages were asked for.
    let knows_roots = lock.packages.iter().any(|package| package.root);
    for package in &lock.packages {
        let reference = |name: &str| format!("{name}:{}", package.arch);
        let (id, purl) = (reference(&package.name), deb_purl(package));
        let (name, version) = (&package.name, &package.version);
        components.push(component(
            &id,
            name,
            version,
            &purl,
            &package.sha256,
            &package.urls,
        ));
        let locked = |name: &&String| lock.package(name, &package.arch).is_some();
        let needs: Vec<_> = package
            .depends
            .iter()
            .filter(locked)
            .map(|it| reference(it))
            .collect();
        dependencies.push(json!({ "ref": id, "dependsOn": needs }));
        if package.root || !knows_roots {
            roots.push(id);
        }
    }
    for wheel in &lock.wheels {
        let (id, name, version) = (&wheel.filename, &wheel.name, &wheel.version);
        if roots.contains(id) {
            continue;
        }
        let normal = name.to_ascii_lowercase().replace('_', "-");
        let purl = format!(
            "pkg:pypi/{}@{}?file_name={}",
            escape(&normal),
            escape(version),
            escape(id)
        );
        let mut entry = component(id, name, version, &purl, &wheel.sha256, &wheel.urls);
        if wheel.member.is_some() {
            // The hash is that of the zip which holds the wheel, so it goes with the zip's URLs.
            let hashes = std::mem::replace(&mut entry["hashes"], json!([]));
            for reference in entry["externalReferences"]
                .as_array_mut()
                .into_iter()
                .flatten()
            {
                reference["hashes"] = hashes.clone();
            }
        }
        components.push(entry);
        roots.push(id.clone());
    }
    dependencies.insert(0, json!({ "ref": WHOLE, "dependsOn": roots }));
    let tool = json!({ "type": "application", "name": "accel-repo", "version": env!("CARGO_PKG_VERSION") });
    let mut document = json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": { "component": whole(lock), "tools": { "components": [tool] } },
        "components": components,
        "dependencies": dependencies,
    });
    document["serialNumber"] = serial_number(&document).into();
    document
}

fn whole(lock: &Lock) -> Value {
    let name = match &lock.manifest {
        Some(manifest) if manifest.rocm.is_some() => "rocm",
        Some(manifest) if manifest.neuron.is_some() => "neuron",
        _ => "packages",
    };
    let mut whole = json!({ "type": "platform", "bom-ref": WHOLE, "name": name });
    if let Some(release) = &lock.release {
        whole["version"] = release.version.as_str().into();
    }
    whole
}

fn component(
    id: &str,
    name: &str,
    version: &str,
    purl: &str,
    sha256: &str,
    urls: &[String],
) -> Value {
    let sources = urls.iter().filter_map(|url| Url::parse(url).ok());
    let sources = sources.map(|url| json!({ "type": "distribution", "url": url.full() }));
    json!({
        "type": "library",
        "bom-ref": id,
        "name": name,
        "version": version,
        "purl": purl,
        "hashes": [{ "alg": "SHA-256", "content": sha256 }],
        "externalReferences": sources.collect::<Vec<_>>(),
    })
}

fn deb_purl(package: &LockedPackage) -> String {
    let for_all = package.urls.iter().any(|url| url.ends_with("_all.deb"));
    format!(
        "pkg:deb/{}/{}@{}?arch={}",
        escape(&publisher(&package.urls)),
        escape(&package.name),
        escape(&package.version),
        if for_all { "all" } else { &package.arch },
    )
}

/// Who published a package, as far as its repository's URL tells; else the host's name.
fn publisher(urls: &[String]) -> String {
    let urls: Vec<Url> = urls.iter().filter_map(|url| Url::parse(url).ok()).collect();
    for url in &urls {
        // Folders in the pool are named after packages, not after their publisher.
        let path = percent_decode_str(&url.target).decode_utf8_lossy();
        let repository = path
            .split_once("/pool/")
            .or(path.rsplit_once('/'))
            .unwrap_or_default()
            .0;
        let words = url
            .host()
            .split('.')
            .chain(repository.rsplit(['/', '.', '-', '_']));
        let mut known = words.filter_map(|word| PUBLISHERS.iter().find(|it| it.0 == word));
        if let Some((_, name)) = known.next() {
            return (*name).to_owned();
        }
    }
    let host = urls.iter().map(Url::host).find(|host| !host.is_empty());
    host.unwrap_or("local").to_owned()
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, PURL_ESCAPED).to_string()
}

/// A version 8 UUID made from the document's hash.
fn serial_number(document: &Value) -> String {
    let mut id = Sha256::digest(document.to_string());
    id[6] = id[6] & 0x0f | 0x80;
    id[8] = id[8] & 0x3f | 0x80;
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| hex(&id[range]));
    format!("urn:uuid:{}", groups.join("-"))
}
