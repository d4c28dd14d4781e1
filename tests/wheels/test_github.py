"""Pages, tokens and refusals of GitHub's API."""

import json

import pytest

from support.inputs import shared
from wheels.builders import pair, wheelhouse
from wheels.github_stand_in import problem


def test_reads_every_page_and_skips_drafts_and_unfinished_uploads(wheels, github):
    github.page_size = 2
    for version in ["0.6.0", "0.7.1", "0.8.0", "0.8.2", "0.9.1", "0.10.0"]:
        github.release(f"rocm-jax-v{version}", pair(version))
    github.releases[-1]["assets"][0]["state"] = "starter"
    github.release("rocm-jax-v0.11.0", pair("0.11.0"), draft=True)
    assert wheels.tag("0.11.0", token="good-token") == "0.9.1"
    assert [headers["authorization"] for _, headers in github.requests] == ["Bearer good-token"] * 5


def test_pages_that_loop_are_an_error(wheels, github):
    github.routes[github.releases_path] = (200, {"Link": '<releases?page=2>; rel="next"'}, b"[]")
    assert "the pages lead back to" in wheels.fails("0.9.1")


@pytest.mark.parametrize(
    "answer, expected",
    [
        (
            problem(403, "API rate limit exceeded", {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "4102444861"}),
            "rate limit is reached; it resets at Fri, 01 Jan 2100 00:01:01 GMT",
        ),
        (problem(429, "slow down", {"Retry-After": "90"}), "rate limit is reached; try again in 90 seconds"),
        (problem(403, "You have exceeded a secondary rate limit"), "rate limit is reached; try again in a minute"),
    ],
)
def test_a_rate_limit_never_leads_to_another_release(wheels, github, answer, expected):
    github.release("rocm-jax-v0.9.0", pair("0.9.0"))
    github.routes[f"{github.releases_path}/tags/rocm-jax-v0.9.1"] = answer
    error = wheels.fails("0.9.1")
    assert expected in error and "hint: set GITHUB_TOKEN" in error
    assert len(github.requests) == 1


@pytest.mark.parametrize(
    "answer, expected",
    [
        (problem(500, "Server Error"), "answered 500: Server Error"),
        (problem(403, "Forbidden", {"X-GitHub-SSO": "required; url=sso"}), "single sign-on (required; url=sso)"),
        ((200, {}, b"<html>Sign in</html>"), "did not answer as GitHub's API does"),
    ],
)
def test_other_failures_are_errors(wheels, github, answer, expected):
    github.release("rocm-jax-v0.9.0", pair("0.9.0"))
    github.routes[f"{github.releases_path}/tags/rocm-jax-v0.9.1"] = answer
    assert expected in wheels.fails("0.9.1", token="good-token")


@pytest.mark.parametrize("token, expected", [("stale-secret", "refused the token"), ("two\nsecrets", "holds a space")])
def test_a_bad_token_is_named_but_not_shown(wheels, token, expected):
    error = wheels.fails("0.9.1", token=token)
    assert expected in error and "GITHUB_TOKEN" in error and "secret" not in error


def test_a_private_asset_comes_through_the_api_and_the_token_goes_no_further(wheels, github):
    github.private = True
    github.release("rocm-jax-v0.9.1", wheelhouse("wheelhouse", pair("0.9.1")))
    assert "if it is private, set GITHUB_TOKEN" in wheels.fails("0.9.1")
    assert wheels("0.9.1", token=" good-token\n") == list(pair("0.9.1"))
    assert ["authorization" in headers for _, headers in github.storage.requests] == [False]


def test_no_token_follows_a_page_on_another_host(wheels, github):
    github.release("rocm-jax-v0.9.0", pair("0.9.0"))
    github.routes[github.releases_path] = (200, {"Link": f"<{github.storage.url}/more>; rel=next"}, b"[]")
    github.storage.routes["/more"] = (200, {}, json.dumps(github.releases).encode())
    assert wheels.tag("0.9.1", token="good-token") == "0.9.0"
    assert ["authorization" in headers for _, headers in github.storage.requests] == [False]


def test_follows_a_renamed_repository(wheels, github):
    github.private = True
    github.release("rocm-jax-v0.9.1", pair("0.9.1"))
    moved = {"Location": f"{github.url}{github.releases_path}/tags/rocm-jax-v0.9.1"}
    github.routes["/api/v3/repos/old/name/releases/tags/rocm-jax-v0.9.1"] = problem(301, "Moved Permanently", moved)
    assert wheels.tag("0.9.1", github="old/name", token="good-token", api_url=github.api_url + "/") == "0.9.1"


def test_reads_recorded_answers_of_the_real_api(wheels, github):
    release = json.loads(shared("data/github/octokit-release-assets.json").read_text())[0]["response"]
    github.routes[f"{github.releases_path}/tags/rocm-jax-v0.9.1"] = (200, {}, json.dumps(release).encode())
    github.routes[github.releases_path] = (200, {}, shared("data/github/octocrab-releases-list.json").read_bytes())
    assert wheels.fails("0.9.1").count("of ROCm/rocm-jax: no wheels") == 3


def test_bad_addresses_are_refused_before_any_request(wheels, github):
    assert "is not a GitHub repository" in wheels.fails("0.9.1", github="ROCm/..")
    error = wheels.fails("0.9.1", api_url=github.api_url.replace("//", "//me:secret@"))
    assert "holds credentials" in error and "secret" not in error
    assert github.requests == []
