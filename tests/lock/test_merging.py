"""Two branches change a lock, git merges them, and `lock` repairs the result."""

import copy
import json
import random
import subprocess

import pytest

from lock.wheel_index import WheelIndex
from support.debs import AptRepository
from support.full_run import FULL

SEEDS = range(300 if FULL else 25)
ROOTS = ["app", "cli", "gui", "srv"]
DEPENDS = {"app": "liba", "cli": "liba, libb", "gui": "libc", "srv": "libb | libc", "liba": "libz", "libb": "libz"}
DEBS = [*ROOTS, "liba", "libb", "libc", "libz"]
WHEELS = ["alpha", "beta", "gamma"]
PYTHONS = ["3.11", "3.12", "3.13"]


def merge(project, base, theirs, *style):
    """Merges `theirs` into the project's lock, and returns whether git found a conflict."""
    paths = [project.path.with_name(name) for name in ("base", "theirs")]
    for path, content in zip(paths, (base, theirs), strict=True):
        path.write_bytes(content)
    return subprocess.run(["git", "merge-file", *style, project.path, *paths], check=False).returncode > 0


class World:
    """Repositories that gain versions, and a project that follows them. A wish is a set of roots and of wheels."""

    def __init__(self, project, folder):
        self.project, self.apt, self.index = project, AptRepository(folder / "apt"), WheelIndex(folder / "simple")

    def publish(self, number):
        for name in DEBS:
            self.apt.add(name, f"{'1:' * (name == 'libz')}1.{number}", depends=DEPENDS.get(name, ""))
        self.apt.publish()
        for name in WHEELS:
            self.index.add(name, f"1.{number}")

    def write(self, roots, wheels, pins=None):
        tables = [self.index.table(name, pythons, (pins or {}).get(name)) for name, pythons in wheels.items()]
        return self.project.write(sorted(roots), self.apt.source() + "".join(tables))

    def pins(self):
        lock = self.project.json
        return {entry["name"]: entry["version"] for entry in lock["packages"] + lock.get("wheels", [])}


def branch(world, chance, wish, numbers):
    """Changes a copy of the wish and updates some pins, as one branch would."""
    roots, wheels = copy.deepcopy(wish)
    for number in numbers:
        world.publish(number)
        roots |= set(chance.sample(ROOTS, chance.randint(0, 1)))
        for name in chance.sample(WHEELS, chance.randint(0, 2)):
            wheels.setdefault(name, set()).add(chance.choice(PYTHONS))
        locked = sorted(world.pins())
        world.write(roots, wheels).lock("--no-scan", "--update", *chance.sample(locked, chance.randint(1, len(locked))))
    return roots, wheels


def order(version):
    return int(version.rpartition(".")[2])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_repaired_merge_equals_a_fresh_lock_at_the_newer_pins(project, tmp_path, seed):
    chance, world = random.Random(seed), World(project, tmp_path)
    world.publish(7)
    wish = set(chance.sample(ROOTS, 2)), {name: {chance.choice(PYTHONS)} for name in chance.sample(WHEELS, 2)}
    world.write(*wish).lock("--no-scan")
    base, sides = project.bytes, []
    for numbers in ([8], [9, 10]):
        project.path.write_bytes(base)
        sides.append((branch(world, chance, wish, numbers), world.pins(), project.bytes))
    chance.shuffle(sides)
    ((our_roots, our_wheels), our_pins, ours), ((their_roots, their_wheels), their_pins, theirs) = sides
    world.publish(11)

    project.path.write_bytes(ours)
    merge(project, base, theirs, *chance.choice([[], ["--diff3"]]))
    merged = project.bytes.decode()
    roots = our_roots | their_roots
    wheels = {name: our_wheels.get(name, set()) | their_wheels.get(name, set()) for name in our_wheels | their_wheels}
    world.write(roots, wheels).lock("--no-scan")
    project.lock("--check")
    repaired, names = project.json, world.pins().keys()

    both = our_pins | their_pins
    newer = {name: max(our_pins.get(name, both[name]), both[name], key=order) for name in names}
    # Where one side dropped a package, git may delete the pin that the other side still needs.
    newer |= {name: "1.11" for name in DEBS if f"/{name}_" not in merged}
    project.path.unlink()
    world.write([f"{name} (= {newer[name]})" for name in names if name in DEBS], wheels, newer).lock("--no-scan")
    for package in project.json["packages"]:
        assert {**package, "root": None} in [{**entry, "root": None} for entry in repaired["packages"]]
    assert {package["name"] for package in repaired["packages"] if package.get("root")} == roots
    assert repaired["wheels"] == project.json["wheels"]


@pytest.fixture
def index(tmp_path):
    return WheelIndex(tmp_path / "simple").add("w", "1.0")


def diverge(project, index, our_pythons=("3.12",), their_pythons=("3.12",), newest=PYTHONS):
    """From 1.0, our side goes to 1.1 and theirs to 1.2. Then 1.3 comes out."""
    project.write([], index.table("w")).lock()
    base = project.bytes
    project.write([], index.add("w", "1.1").table("w", our_pythons)).lock("--update")
    ours = project.bytes
    project.write([], index.add("w", "1.2", newest).table("w", their_pythons)).lock("--update")
    theirs = project.bytes
    index.add("w", "1.3")
    project.path.write_bytes(ours)
    assert merge(project, base, theirs)
    project.write([], index.table("w", {*our_pythons, *their_pythons}))


def wheel_versions(project):
    return [wheel["version"] for wheel in project.json["wheels"]]


def test_the_newer_wheel_serves_the_other_sides_python_too(project, index):
    diverge(project, index, our_pythons=["3.11", "3.12"])
    project.lock()
    assert wheel_versions(project) == ["1.2", "1.2"]


def test_the_older_wheel_stays_where_the_newer_cannot_serve(project, index):
    diverge(project, index, our_pythons=["3.11", "3.12"], newest=["3.12"])
    project.lock()
    assert wheel_versions(project) == ["1.1", "1.1"]


def test_a_repair_does_not_take_a_republished_file(project, index):
    diverge(project, index)
    conflict = project.bytes.decode()
    index.add("w", "1.2", salt="again")
    assert "republished" in project.lock()
    assert wheel_versions(project) == ["1.2"] and project.json["wheels"][0]["sha256"] in conflict


def test_pins_outside_the_conflict_outlive_their_indexes(project, repo, index):
    project.write(["a", "z"], repo.add("a").add("z").publish().source() + index.table("w")).lock()
    sides = [project.bytes]
    for version in ("1.1", "1.2"):
        repo.add("a", version).publish()
        project.lock("--update", "a")
        sides.append(project.bytes)
    assert merge(project, *sides[:2])
    repo.stanzas.clear()
    repo.add("a", "1.2").add("a", "1.3").add("z", "2.0").publish()
    WheelIndex(index.root).add("w", "2.0")
    assert "`z` 1.0 is no longer in its index" in project.lock()
    assert (project.versions, wheel_versions(project)) == ({"a": "1.2", "z": "1.0"}, ["1.0"])


def test_pins_survive_a_conflict_whose_sides_are_not_json(project, repo):
    project.write(["a"], repo.add("a").publish().source()).lock()
    project.path.write_text(f"<<<<<<< ours\n{project.bytes.decode()[:-4]}\n=======\n>>>>>>> theirs\n")
    repo.add("a", "2.0").publish()
    project.lock()
    assert project.versions == {"a": "1.0"}


def test_a_merge_without_conflict_can_leave_a_dependency_unmet(project, repo):
    repo.add("lib").add("m").add("n").add("zed", depends="lib (<< 2)").publish()
    project.write(["lib", "m", "n"], repo.source()).lock()
    base = project.bytes
    repo.add("lib", "2.0").publish()
    project.lock("--update", "lib")
    theirs = project.bytes
    project.path.write_bytes(base)
    project.write(["lib", "m", "n", "zed"], repo.source()).lock()
    assert not merge(project, base, theirs) and json.loads(project.bytes)
    assert "`zed` needs `lib (<< 2)`" in project.fails("--check")
    project.lock()
    assert project.versions["lib"] == "1.0"
