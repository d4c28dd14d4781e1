"""Compares `check` with real `dlopen` and `execve` on generated runtimes, under two versions of glibc, or three in a full run.

RULES_ACCEL_SEEDS=FIRST:END chooses the runtimes.
"""

import os
import re
import shutil
from collections import Counter

import pytest

from support import linked_runtimes, random_runtimes
from support.bundles import brief, verdict
from support.full_run import FULL
from support.random_runtimes import HOST
from support.systems import Outcome, exports, versions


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
    """Whether the runtime is sound, and what the loader says of each file that does not load alone.

    A file that no other needs must load alone, and every other file must load somehow. The answer is
    `None` if that leaves a choice: a file that is needed by name, is reached from no such file, and
    loads only through another of its kind.
    """
    needed = {name.rpartition("/")[2] for file in runtime.files for name in file.needed}
    paths = {file.path: file for file in runtime.files if not file.is_data} | runtime.hard_links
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
        # A newer loader would have taken the file that an old one's subfolder hides.
        loaded |= {re.sub("/(tls|x86_64)/", "/", path) for path in loaded - {ways[way][0] for way in chosen}}
        return {*sound, *(way_of(root, path, paths[path]) for path in loaded & paths.keys())}

    is_needed = {way: not way[1].is_program and any(os.path.basename(p) in needed for p in ways[way]) for way in ways}
    outer = [way for way in ways if not is_needed[way]]
    rest = [way for way in ways if way not in loaded_by(outer)]
    failed = [way for way in rest if not outcomes[way].ok]
    complaints = {ways[way][0]: outcomes[way].complaint for way in ways if not outcomes[way].ok}
    if set(failed) & set(outer) or set(failed) - loaded_by(rest):
        return False, complaints
    return (None if failed else True), complaints


def real_path(root, path):
    return os.path.relpath((root / path).resolve(), root)


def way_of(root, path, file):
    return os.path.dirname(real_path(root, path) if file.is_program else path), file


def disagreement(system, report, is_sound, complaints):
    found = brief(report["findings"])
    # Before 2.36 the loader passes over packed relocations, and the file fails only when it is used.
    is_too_new = system.suite == "bullseye" and any(need == "GLIBC_ABI_DT_RELR" for *_, need in found)
    # The check cannot tell these from separate debug information, which never loads.
    complaints = {path: text for path, text in complaints.items() if not path.endswith(".debug")}
    if not found and not complaints:
        return None
    if is_sound == bool(found) and not is_too_new:
        return f"false refusal: {found}" if is_sound else f"false pass: {complaints}"
    is_hinted = any("alone" in hint["message"] or hint["kind"] == "executable-stack" for hint in report["hints"])
    if not found and not is_hinted:
        return f"no hint: {complaints}"
    return None


def compare(tool, systems, runtimes):
    counts, disagreements = Counter(), []
    for seed, runtime in runtimes:
        root = systems[-1].root / "runtime"
        runtime.write(root)
        soundness = {}
        for system in reversed(systems):
            root = root.rename(system.root / "runtime")
            is_sound, complaints = loaders_verdict(system, runtime, root)
            counts[system.suite, {True: "sound", False: "broken", None: "either"}[is_sound]] += 1
            soundness[system.suite] = is_sound
            # A ceiling names the oldest host. glibc 2.31 ignores notes and folders for which later ones refuse a file.
            if system.suite == "bullseye" and is_sound and not soundness["bookworm"]:
                is_sound = None
            if what := disagreement(system, verdict(tool, root, *system.ceilings), is_sound, complaints):
                disagreements.append(f"seed {seed}, {system.suite}, {runtime.twists}: {what}")
        shutil.rmtree(root)
    print(sorted(counts.items()), f"{len(disagreements)} disagreements")
    assert not disagreements, "\n".join(disagreements[:40])
    if counts.total() >= 100:
        for system in systems[-2:]:
            assert min(counts[system.suite, "sound"], counts[system.suite, "broken"]) > counts.total() / 16
        assert sum(counts[system.suite, "either"] for system in systems) < counts.total() / 50


def seeds(sample, full):
    chosen = os.environ.get("RULES_ACCEL_SEEDS")
    return range(*map(int, chosen.split(":"))) if chosen else range(full if FULL else sample)


def test_check_agrees_with_the_loader(tool, systems, older_systems, host_symbols):
    runtimes = ((seed, random_runtimes.Runtime(seed, host_symbols)) for seed in seeds(200, 5000))
    compare(tool, older_systems + systems, runtimes)


def test_check_agrees_with_the_loader_on_what_real_linkers_make(tool, systems, older_systems):
    compare(tool, older_systems + systems, ((seed, linked_runtimes.Runtime(seed)) for seed in seeds(60, 1000)))
