//! A lock as a CycloneDX bill of materials.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::model::{Artifact, Kind, Lock};
use crate::net::Url;
use crate::sdk;
use crate::text::hex;

/// The `bom-ref` of the whole.
const WHOLE: &str = "lock";
/// These publishers' names mark their repositories' URLs, and are their namespaces in package URLs.
const DISTRIBUTIONS: [&str; 2] = ["ubuntu", "debian"];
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
    let knows_roots = lock.debs().any(|package| package.is_root());
    let mut seen = std::collections::BTreeSet::new();
    let (wheels, others): (Vec<_>, Vec<_>) = lock
        .artifacts
        .iter()
        .partition(|artifact| artifact.wheel().is_some());
    for artifact in others.into_iter().chain(wheels) {
        let id = reference(artifact);
        if !seen.insert(id.clone()) {
            continue;
        }
        components.push(component(artifact));
        if artifact.wheel().is_none() {
            let needs =
                (artifact.depends.iter()).filter_map(|name| lock.package(name, &artifact.arch));
            dependencies
                .push(json!({ "ref": id, "dependsOn": needs.map(reference).collect::<Vec<_>>() }));
        }
        if artifact.is_root() || artifact.wheel().is_some() || !knows_roots {
            roots.push(id);
        }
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
    let sdk = lock.manifest.as_ref().and_then(|manifest| manifest.sdk());
    let name = sdk.map_or("packages", |table| table.name());
    let mut whole = json!({ "type": "platform", "bom-ref": WHOLE, "name": name });
    if let Some(release) = &lock.release {
        whole["version"] = release.version.as_str().into();
    }
    whole
}

fn reference(artifact: &Artifact) -> String {
    match artifact.wheel() {
        Some(file) => file.filename.clone(),
        None => format!("{}:{}", artifact.name, artifact.arch),
    }
}

fn component(artifact: &Artifact) -> Value {
    let urls = artifact.urls.iter().filter_map(|url| Url::parse(url).ok());
    let mut sources: Vec<Value> = urls
        .map(|url| json!({ "type": "distribution", "url": url.full() }))
        .collect();
    let mut hashes = json!([{ "alg": "SHA-256", "content": artifact.sha256 }]);
    if artifact.wheel().is_some_and(|file| file.member.is_some()) {
        // The hash is that of the zip which holds the wheel, so it goes with the zip's URLs.
        sources
            .iter_mut()
            .for_each(|source| source["hashes"] = hashes.clone());
        hashes = json!([]);
    }
    json!({
        "type": "library",
        "bom-ref": reference(artifact),
        "name": artifact.name,
        "version": artifact.version,
        "purl": purl(artifact),
        "hashes": hashes,
        "externalReferences": sources,
    })
}

fn purl(artifact: &Artifact) -> String {
    let id = format!("{}@{}", escape(&artifact.name), escape(&artifact.version));
    match &artifact.kind {
        Kind::Wheel(file) => format!("pkg:pypi/{id}?file_name={}", escape(&file.filename)),
        Kind::Archive => format!(
            "pkg:generic/{id}?download_url={}",
            escape(&artifact.urls[0])
        ),
        Kind::Deb => {
            let for_all = artifact.urls.iter().any(|url| url.ends_with("_all.deb"));
            let arch = if for_all { "all" } else { &artifact.arch };
            format!(
                "pkg:deb/{}/{id}?arch={arch}",
                escape(&publisher(&artifact.urls))
            )
        }
    }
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
        let mut known = words.filter_map(|word| {
            sdk::publisher(word).or(DISTRIBUTIONS.contains(&word).then_some(word))
        });
        if let Some(name) = known.next() {
            return name.to_owned();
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
