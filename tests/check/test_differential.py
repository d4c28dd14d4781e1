"""Compares `check` with real `dlopen` and `execve` on generated runtimes, under two versions of glibc, or three in a full run.

RULES_ACCEL_SEEDS=FIRST:END chooses the runtimes.
"""

import os
import shutil
from collections import Counter

import pytest

from support.bundles import brief, verdict
from support.full_run import FULL
from support.random_runtimes import HOST, Runtime
from support.systems import Outcome, exports, versions

SEEDS = os.environ.get("RULES_ACCEL_SEEDS") or ("0:5000" if FULL else "0:200")


@pytest.fixture(scope="module")
def host_symbols(systems):
    """Some of the newer system's, by version. Indirect functions would run code, and are left out."""

    def groups(path):
        plain = [(name, version) for name, version, _, kind in exports(path) if kind in ("FUNC", "OBJECT")]
        indirect = {name for name, _, _, kind in exports(path) if kind == "IFUNC"}
        public = (version for version in versions(path) if version != "GLIBC_PRIVATE")
        found = ([pair for pair in plain if pair[1] == version and pair[0] not in indirect] for version in public)
        return [sorted(group) for group in found if group]

    return {soname: groups(systems[-1].library(soname)) for soname in HOST}


def loaders_verdict(system, runtime, root):
    """Whether the runtime is sound, and what went wrong.

    A file that no other needs must load alone, and every other file must load somehow. The answer is
    `None` if that leaves a choice: a file that is needed by name, is reached from no such file, and
    loads only through another of its kind.
    """
    needed = {name.rpartition("/")[2] for file in runtime.files for _, name in file.elf.needed}
    paths = {file.path: file for file in runtime.files if not file.is_data}
    paths |= {link: paths[real] for link in runtime.links if (real := real_path(root, link)) in paths}
    # Names for one library in one folder are one way to load it; in another folder, `$ORIGIN` differs.
    ways = {}
    for path, file in paths.items():
        ways.setdefault(way_of(root, path, file), []).append(path)

    def attempt(way):
        load, path = system.start if way[1].is_program else system.open, root / ways[way][0]
        outcome = load(path)
        if "variant_for_newer_cpus" in runtime.twists:
            other = load(path, old_cpu=True)
            return Outcome(outcome.status or other.status, outcome.text + other.text)
        return outcome

    outcomes = {way: attempt(way) for way in ways}

    def loaded_by(chosen):
        sound = [way for way in chosen if outcomes[way].ok]
        inside = system.inside(root)
        loaded = {os.path.relpath(path, inside) for way in sound for path in outcomes[way].files}
        return {*sound, *(way_of(root, path, paths[path]) for path in loaded & paths.keys())}

    is_needed = {way: not way[1].is_program and any(os.path.basename(p) in needed for p in ways[way]) for way in ways}
    outer = [way for way in ways if not is_needed[way]]
    rest = [way for way in ways if way not in loaded_by(outer)]
    failed = [way for way in rest if not outcomes[way].ok]
    complaints = {ways[way][0]: outcomes[way].complaint for way in failed}
    if set(failed) & set(outer) or set(failed) - loaded_by(rest):
        return False, complaints
    return (None if failed else True), complaints


def real_path(root, path):
    return os.path.relpath((root / path).resolve(), root)


def way_of(root, path, file):
    return (file.folder if file.is_program else os.path.dirname(path)), file


def test_check_agrees_with_the_loader(tool, systems, older_systems, host_symbols):
    counts, disagreements, systems = Counter(), [], older_systems + systems
    for seed in range(*map(int, SEEDS.split(":"))):
        runtime = Runtime(seed, host_symbols)
        root = systems[0].root / "runtime"
        runtime.write(root)
        for system in systems:
            root = root.rename(system.root / "runtime")
            is_sound, complaints = loaders_verdict(system, runtime, root)
            found = brief(verdict(tool, root, *system.ceilings)["findings"])
            counts[system.suite, {True: "sound", False: "broken", None: "either"}[is_sound]] += 1
            # Before 2.36 the loader passes over packed relocations, and the file fails only when it is used.
            is_too_new = system.suite == "bullseye" and any(need == "GLIBC_ABI_DT_RELR" for *_, need in found)
            if is_sound == bool(found) and not is_too_new:
                what = "false refusal" if is_sound else "false pass"
                disagreements.append(f"seed {seed}, {system.suite}, {runtime.twists}: {what}: {found or complaints}")
        shutil.rmtree(root)
    print(sorted(counts.items()), f"{len(disagreements)} disagreements")
    assert not disagreements, "\n".join(disagreements[:40])
    if counts.total() > 200:
        for system in systems:
            assert min(counts[system.suite, "sound"], counts[system.suite, "broken"]) > counts.total() / 8
        assert sum(counts[system.suite, "either"] for system in systems) < counts.total() / 50
