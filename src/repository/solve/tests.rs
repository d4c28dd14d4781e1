//! The search against brute force, on small random repositories.

use fastrand::Rng;

use super::*;
use crate::apt::Relation;

const NAMES: usize = 5;
const VERSIONS: usize = 2;

struct Listed {
    name: String,
    version: Version,
    depends: Vec<Dependency>,
    conflicts: Vec<Dependency>,
    provides: Vec<Dependency>,
}

impl Listed {
    fn meets(&self, wanted: &Relation) -> bool {
        let mut provides = self.provides.iter().map(|entry| &entry.alternatives[0]);
        (self.name == wanted.name && wanted.allows(&self.version))
            || provides.any(|given| match &given.constraint {
                Some(exact) => given.name == wanted.name && wanted.allows(&exact.version),
                None => given == wanted,
            })
    }

    fn stanza(&self) -> String {
        let list = |list: &[Dependency]| list.iter().map(|d| format!("{d},")).collect::<String>();
        let (name, version, hash) = (&self.name, &self.version, "0".repeat(64));
        let [depends, conflicts, provides] =
            [&self.depends, &self.conflicts, &self.provides].map(|field| list(field));
        format!(
            "Package: {name}\nVersion: {version}\nFilename: a\nSHA256: {hash}\n\
             Depends: {depends}\nConflicts: {conflicts}\nProvides: {provides}\n\n"
        )
    }
}

/// Up to `most` dependencies of up to `width` alternatives. One name in play is only virtual.
fn relations(random: &mut Rng, most: usize, width: usize, bounds: &[&str]) -> Vec<Dependency> {
    let mut list = Vec::new();
    for _ in 0..random.usize(0..=most) {
        let alternatives: Vec<String> = (0..random.usize(1..=width))
            .map(|_| {
                format!(
                    "p{} {}",
                    random.usize(0..=NAMES),
                    random.choice(bounds).unwrap()
                )
            })
            .collect();
        list.push(alternatives.join("|").parse().unwrap());
    }
    list
}

fn repository(random: &mut Rng) -> Vec<Listed> {
    let bounds = ["", "", "(>= 1)", "(<< 1)"];
    let entry = |number: usize| Listed {
        name: format!("p{}", number / VERSIONS),
        version: (number % VERSIONS).to_string().parse().unwrap(),
        depends: relations(random, 3, 2, &bounds),
        conflicts: relations(random, 1, 1, &bounds),
        provides: relations(random, 1, 1, &["", "(= 0)", "(= 1)"]),
    };
    (0..NAMES * VERSIONS).map(entry).collect()
}

/// Whether the set has the roots `p0` and `p1`, lacks nothing and has no conflict.
fn is_solution(set: &[&Listed]) -> bool {
    let is_sound = |entry: &&Listed| {
        let meets = |by: &Listed, need: &Dependency| need.alternatives.iter().any(|r| by.meets(r));
        let mut others = set.iter().filter(|other| other.name != entry.name);
        (entry.depends.iter()).all(|need| set.iter().any(|by| meets(by, need)))
            && !others.any(|other| entry.conflicts.iter().any(|bad| meets(other, bad)))
    };
    let has = |name| set.iter().any(|entry| entry.name == name);
    has("p0") && has("p1") && set.iter().all(is_sound)
}

fn all_solutions(entries: &[Listed]) -> Vec<Vec<&Listed>> {
    let mut sets = vec![Vec::new()];
    for versions in entries.chunks(VERSIONS) {
        for set in sets.clone() {
            sets.extend(versions.iter().map(|entry| [&set[..], &[entry]].concat()));
        }
    }
    sets.retain(|set| is_solution(set));
    sets
}

#[test]
fn solves_exactly_what_can_be_solved_and_keeps_pinned_roots_where_it_can() {
    let mut outcomes = [0, 0];
    for seed in 0..400 {
        let mut random = Rng::with_seed(seed);
        let entries = repository(&mut random);
        let catalog = AptCatalog::of(&entries.iter().map(Listed::stanza).collect::<String>());
        let pins = (0..seed % 3).map(|_| random.choice(&entries[..2 * VERSIONS]).unwrap());
        let request = Request {
            arch: "amd64".into(),
            roots: vec![Relation::any("p0").into(), Relation::any("p1").into()],
            pins: pins.map(|e| (e.name.clone(), e.version.clone())).collect(),
            ..Request::default()
        };
        let solutions = all_solutions(&entries);
        outcomes[usize::from(solutions.is_empty())] += 1;
        let Ok(packages) = catalog.solve(&request) else {
            assert!(solutions.is_empty(), "seed {seed} has a solution");
            continue;
        };
        let is_ours = |set: &&Vec<&Listed>| {
            let ours = packages.iter().map(|p| (&p.name, &p.version));
            ours.eq(set.iter().map(|e| (&e.name, &e.version)))
        };
        let ours = solutions.iter().find(is_ours);
        let ours = ours.unwrap_or_else(|| panic!("seed {seed} is solved wrongly"));
        let keeps_pins = |set: &Vec<&Listed>| {
            let has = |(name, pin)| set.iter().any(|e| (&e.name, &e.version) == (name, pin));
            request.pins.iter().all(has)
        };
        assert_eq!(
            keeps_pins(ours),
            solutions.iter().any(keeps_pins),
            "seed {seed}"
        );
    }
    assert!(outcomes.iter().all(|count| *count > 50), "{outcomes:?}");
}
