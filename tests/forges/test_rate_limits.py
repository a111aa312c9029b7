import time

import pytest

from cleanupd.config.loading import load_config
from cleanupd.forges import Found
from cleanupd.model.sweep import Request
from cleanupd.session import Setup
from cleanupd.sweeper import run_sweep
from tests.support.server import Response

RESET = {"X-RateLimit-Reset": 1_800_000_900, "RateLimit-Reset": 1_800_000_900}


def assert_left_alone_for(forge, seconds):
    forge.reply_with(None)
    forge.now += seconds - 0.5
    assert "rate limit" in forge.ask().why and forge.calls == []
    forge.now += 0.5
    assert isinstance(forge.ask(), Found)


@pytest.mark.parametrize(
    ("response", "seconds"),
    [
        (Response("", 429, {"Retry-After": 120} | RESET), 120),
        (Response("", 403, {"Retry-After": "Fri, 15 Jan 2027 08:05:00 GMT"}), 300),
        (Response("", 403, {"X-RateLimit-Remaining": 0} | RESET), 900),
        (Response({"message": "A secondary Rate Limit was hit"}, 403), 60),
        (Response({"message": "secondary rate limit"}, 403, {"X-RateLimit-Remaining": 4000} | RESET), 60),
        (Response("", 429, {"Retry-After": "soon", "X-RateLimit-Reset": 5}), 60),
        (Response("", 429, {"Retry-After": f"Fri, 15 Jan {'9' * 30} 08:05:00 GMT"}), 60),
        (Response("", 429, {"Retry-After": 10**12}), 86400),
    ],
)
def test_limit_is_obeyed_by_later_sweeps_until_it_ends(forge, response, seconds):
    forge.reply_with(response)
    assert "rate limit" in forge.ask().why and len(forge.calls) == 1
    assert_left_alone_for(forge, seconds)


@pytest.mark.parametrize(
    "body",
    [
        {"errors": [{"type": "RATE_LIMITED"}]},
        {"errors": [{"type": "RATE_LIMIT"}]},
        {"message": "A secondary rate limit was hit"},
    ],
)
def test_limit_that_comes_as_http_200(github, body):
    github.reply_with(Response(body, 200, RESET))
    assert "rate limit" in github.ask().why
    assert_left_alone_for(github, 900)


@pytest.mark.parametrize("remaining", [499, 500])
def test_last_tenth_of_the_budget_is_left_to_the_user(github, remaining):
    budget = {"X-RateLimit-Limit": 5000, "X-RateLimit-Remaining": remaining} | RESET
    github.alter(lambda call, response: response.headers.update(budget))
    assert isinstance(github.ask(), Found)
    if remaining == 500:
        assert isinstance(github.ask(), Found)
    else:
        assert_left_alone_for(github, 900)


def test_wait_that_was_set_under_a_wrong_clock_is_dropped(forge):
    forge.reply_first_with(Response("", 429))
    assert "rate limit" in forge.ask().why
    forge.now -= 365 * 86400
    assert isinstance(forge.ask(), Found)


def test_plain_refusal_is_no_rate_limit(forge):
    forge.reply_first_with(Response("Forbidden", 403))
    assert "HTTP 403" in forge.ask().why
    assert isinstance(forge.ask(), Found)


def test_ledger_carries_a_limit_to_the_next_sweep(box, app):
    app.merged("a")
    box.github.intercept = lambda call: Response("", 429, {"Retry-After": 600}) if len(box.github.calls) == 1 else None

    def sweep_after(seconds):
        report = run_sweep(Setup(load_config(), clock=lambda: time.time() + seconds), Request())
        return report.items[0].reason, report.requests, report.success

    waiting = [("forge-unknown", 1, False), ("forge-unknown", 0, False)]
    assert [sweep_after(seconds) for seconds in (0, 60, 700)] == [*waiting, ("merged", 2, True)]
