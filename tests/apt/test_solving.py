"""Which packages are chosen, and what is said when none will do."""

import pytest


def test_a_real_package_beats_one_that_provides_it(project):
    project.repo.add("foo-plus", "9", provides="foo").add("foo").add("app", depends="foo")
    assert project.solve("foo") == {"foo": "1.0"}
    assert set(project.solve("app")) == {"app", "foo"}
    assert set(project.solve("foo", "foo-plus")) == {"foo", "foo-plus"}


def test_one_version_across_a_suite_and_its_updates(project):
    project.repo.add("ssl", "1").add("a", depends="ssl").add("b", depends="ssl (>= 1)")
    updates = project.repository("updates", suite="stable-updates").add("ssl", "2")
    project.run("a", "b", sources=project.repo.publish().source() + updates.publish().source())
    assert project["ssl"]["version"] == "2"


def test_sources_with_the_same_suite_name_and_version_stay_apart(project):
    locked = []
    for name in ("one", "two"):
        repo = project.repository(name, suite="jammy").add("lib", files={"origin": name}).publish()
        project.solve("lib", sources=repo.source())
        assert project["lib"]["urls"] == [f"{repo.root.as_uri()}/pool/lib_1.0_amd64.deb"]
        locked.append(project["lib"]["sha256"])
    assert locked[0] != locked[1]


def test_every_package_records_its_own_dependencies(project):
    project.repo.add("dev", depends="lib").add("lib", pre_depends="bar").add("bar")
    project.solve("dev")
    assert (project["dev"]["depends"], project["lib"]["depends"]) == (["lib"], ["bar"])


def test_the_order_of_roots_changes_nothing(project):
    project.repo.add("a", depends="x | y").add("b", depends="y | x").add("x").add("y")
    assert project.solve("a", "b") == project.solve("b", "a")


def test_cycles(project):
    project.repo.add("a", depends="b").add("b", depends="a").add("c", depends="c")
    project.solve("a", "c")
    assert [project[name].get("depends") for name in "abc"] == [["b"], ["a"], None]


def test_arches(project):
    project.repo.arches = arches = ["amd64", "arm64"]
    project.repo.add("x").add("data", arch="all").add("lib", depends="data").add("lib", "2", arch="arm64")
    project.run("x [amd64]", "lib", "data [!amd64]", arches=arches)
    assert [(package["name"], package["arch"], package["version"]) for package in project.packages] == [
        ("data", "amd64", "1.0"),
        ("data", "arm64", "1.0"),
        ("lib", "amd64", "1.0"),
        ("lib", "arm64", "2"),
        ("x", "amd64", "1.0"),
    ]
    error = project.fails("x", arches=arches)
    assert "`x` for arm64" in error and "`x [amd64]`" in error


def test_relations_as_vendors_write_them(project):
    project.repo.add("app", depends="comgr(>=1.2.0),gone|b, comgr,\n py:any (>= 1:0.5), c:amd64,")
    project.repo.add("comgr", "1.10").add("b").add("py", "1:1").add("py", "3").add("c", conflicts="b:i386")
    assert project.solve("app") == {"app": "1.0", "comgr": "1.10", "b": "1.0", "py": "1:1", "c": "1.0"}


def test_priority_beats_version(project):
    project.repo.add("rocminfo", "5.7.1").add("old", depends="rocminfo (>= 5)")
    amd = project.repository("amd").add("rocminfo", "1.0.0.60200").publish()
    sources = project.repo.publish().source() + amd.source() + "priority = 600\n"
    assert project.solve("rocminfo", sources=sources) == {"rocminfo": "1.0.0.60200"}
    project.lock_file.unlink()
    assert "`rocminfo` 5.7.1 from" in project.run("old", sources=sources)
    assert project["rocminfo"]["version"] == "5.7.1"


def test_backports_are_taken_only_when_asked_for(project):
    backports = project.repository("backports").add("lib", "2")
    backports.publish(release_fields="NotAutomatic: yes\nButAutomaticUpgrades: yes\n")
    sources = project.repo.add("lib", "1").publish().source() + backports.source()
    assert project.solve("lib", sources=sources) == {"lib": "1"}
    assert project.solve("lib (>= 2)", sources=sources) == {"lib": "2"}


def test_a_root_settles_an_alternative(project):
    project.repo.add("app", depends="all | gfxA | gfxB").add("all", depends="gfxA, gfxB").add("gfxA").add("gfxB")
    assert set(project.solve("app", "gfxB")) == {"app", "gfxB"}
    assert set(project.solve("all | gfxB", "gfxB")) == {"gfxB"}


@pytest.mark.parametrize("field", ["conflicts", "breaks"])
def test_an_older_version_avoids_a_conflict(project, field):
    project.repo.add("a", depends="b").add("b", "2", **{field: "z (<< 2)"}).add("b", "1").add("z")
    assert project.solve("a", "z")["b"] == "1"
    assert project.solve("a")["b"] == "2"


def test_versioned_provides(project):
    project.repo.add("plain", provides="api").add("old", provides="api (= 1)").add("new", provides="api (= 2)")
    project.repo.add("app", depends="api (>= 2)").add("hater", conflicts="api (<< 2)")
    assert set(project.solve("app")) == {"app", "new"}
    assert set(project.solve("hater", "plain")) == {"hater", "plain"}
    assert "conflicts" in project.fails("hater", "old")


def test_a_package_may_conflict_with_what_it_provides(project):
    project.repo.add("exim", provides="mta", conflicts="mta", priority="standard")
    project.repo.add("postfix", provides="mta", conflicts="mta", priority="optional")
    assert set(project.solve("mta")) == {"exim"}
    assert set(project.solve("mta", "postfix")) == {"postfix"}


def test_exclude(project):
    project.repo.add("app", depends="perl, python3:any (>= 3), libc6, rocr, a | b").add("perl", depends="gone")
    project.repo.add("python3", "3").add("rocr").add("wsl", provides="rocr").add("a").add("b")
    exclude = ["perl", "python*", "libc6", "wsl", "a"]
    assert set(project.solve("app", exclude=exclude)) == {"app", "rocr", "b"}
    assert "perl" in project.fails("perl", exclude=exclude)


def test_excluding_a_provider_does_not_hide_a_broken_package(project):
    project.repo.add("app", depends="rocr").add("rocr", depends="gone").add("wsl", provides="rocr")
    assert "no source has `gone`" in project.fails("app", exclude=["wsl"])


def test_a_new_root_fits_itself_to_the_pins(project):
    project.repo.add("lib", "1").add("other", "1")
    project.solve("lib", "other")
    project.repo.add("lib", "2").add("other", "2").add("app", "2", depends="lib (>= 2)").add("app", "1", depends="lib")
    assert project.relock("app", "lib", "other") == {"app": "1", "lib": "1", "other": "1"}
    assert project.relock("app (>= 2)", "lib", "other") == {"app": "2", "lib": "2", "other": "1"}


def test_a_pin_that_no_longer_fits_moves_rather_than_give_way_to_an_alternative(project):
    project.repo.add("app", "1", depends="lib | other").add("lib", "1").add("other")
    project.solve("app")
    project.repo.add("app", "2", depends="lib (>= 2) | other").add("lib", "2")
    assert project.relock("app (>= 2)") == {"app": "2", "lib": "2"}


def test_pins_outlive_their_index_entries(project):
    project.repo.add("app", "1", depends="api").add("lib", "1", provides="api")
    project.solve("app")
    project.repo.stanzas.clear()
    project.repo.add("app", "2", depends="api").add("lib", "2", provides="api")
    project.repo.add("user", depends="api").add("picky", depends="lib (>= 2)")
    assert project.relock("app", "user") == {"app": "1", "lib": "1", "user": "1.0"}
    assert project.relock("app", "picky") == {"app": "2", "lib": "2", "picky": "1.0"}


def test_a_failure_shows_the_chain_and_the_versions_on_offer(project):
    project.repo.add("rocblas", depends="hipblaslt").add("hipblaslt", depends="libfoo (>= 2.0)")
    project.repo.add("libfoo", "1.4").add("libfoo", "1.3").add("compat", provides="libfoo")
    expected = """cannot resolve `rocblas` for amd64
  `rocblas` is asked for
    `rocblas` 1.0 needs `hipblaslt`
      `hipblaslt` 1.0 needs `libfoo (>= 2.0)`, but `libfoo` is on offer as 1.4, 1.3, no version from `compat`

hint: add a source that has `libfoo (>= 2.0)`, or list `libfoo` in `exclude` if the host supplies it
"""
    assert project.fails("rocblas").endswith(expected)
    assert not project.lock_file.exists()


def test_a_clash_shows_both_sides(project):
    project.repo.add("a", depends="lib (= 1)").add("b", depends="lib (= 2)").add("lib", "1").add("lib", "2")
    error = project.fails("a", "b")
    assert "`a` 1.0 needs `lib (= 1)`" in error and "`b` 1.0 needs `lib (= 2)`" in error


def test_a_typo_gets_near_names(project):
    project.repo.add("rocblas").add("unrelated")
    assert "did you mean `rocblas`?" in project.fails("rocbals")


def test_a_very_long_chain_gives_a_short_error(project):
    for link in range(1000):
        project.repo.add(f"p{link}", files={}, depends=f"p{link + 1}")
    error = project.fails("p0")
    assert "no source has `p1000`" in error and len(error.splitlines()) < 50


def test_a_hopeless_search_stops_at_the_limit(project):
    for pigeon in range(12):
        for hole in range(11):
            project.repo.add(f"p{pigeon}", str(hole), provides=f"h{hole}", conflicts=f"h{hole}")
    roots = [f"p{pigeon}" for pigeon in range(12)]
    assert "ACCEL_REPO_MAX_SOLVER_STEPS" in project.fails(*roots, env={"ACCEL_REPO_MAX_SOLVER_STEPS": "20000"})
