import os
from contextlib import closing
from types import SimpleNamespace

import pytest

from cleanupd.config.settings import Config, ForgeSettings
from cleanupd.errors import StepError
from cleanupd.forges import Found
from cleanupd.forges.tokens import find_token, without_tokens
from tests.support.box import contents
from tests.support.github import TOKEN, TOKEN_VARIABLE
from tests.support.server import Response, Server

USUAL = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


@pytest.fixture(autouse=True)
def gh(tmp_path, monkeypatch):
    """Stands before any real gh or glab. It fails until `does` gives it a script."""
    program = tmp_path / "bin/gh"
    program.parent.mkdir()
    program.touch(0o755)
    program.with_name("glab").symlink_to("gh")
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    fake = SimpleNamespace(does=lambda script: program.write_text(f"#!/bin/sh\n{script}\n"))
    fake.does("echo 'Not logged in'; exit 1")
    return fake


@pytest.fixture
def bystander():
    with closing(Server()) as server:
        yield server


@pytest.mark.parametrize(
    ("host", "variables"), [("github.com", USUAL[:2]), ("corp.ghe.com", USUAL[:2]), ("github.com.test", USUAL[2:])]
)
def test_each_kind_of_host_has_its_own_variables_and_then_gh(gh, monkeypatch, host, variables):
    gh.does('echo "$*" | tr " " _')
    for name in USUAL:
        monkeypatch.setenv(name, f" in-{name}\n")
    for name in variables:
        assert find_token(ForgeSettings(host, "github")) == (f"in-{name}", name)
        monkeypatch.setenv(name, " ")
    assert find_token(ForgeSettings(host, "github"))[0] == f"auth_token_--hostname_{host}"


def test_gitea_gets_no_token_but_its_own(gh, gitea, monkeypatch):
    gh.does(f"echo {TOKEN}")
    for name in USUAL:
        monkeypatch.setenv(name, TOKEN)
    assert "Name a token in token_env" in gitea.ask(token_env=None).why
    assert "authorization" not in gitea.calls[0].headers
    assert "no token. Set UNSET." in gitea.ask(token_env="UNSET").why


def test_token_from_gh_is_used(gh, github):
    gh.does(f"echo {TOKEN}")
    assert isinstance(github.ask(token_env=None), Found)


@pytest.mark.parametrize(
    ("host", "script", "token"),
    [
        ("gitlab.com", "echo $5", "variable"),
        ("lab.test", "echo $GITLAB_TOKEN$OAUTH_TOKEN$5", "lab.test"),
        ("lab.test", "echo the-same-for-any-host", None),
        ("lab.test", "true", None),
        ("lab.test", "[ $5 = lab.test ] && echo not-known-to-be-its-own", None),
    ],
)
def test_gitlab_gets_only_a_token_that_is_meant_for_its_host(gh, monkeypatch, host, script, token):
    gh.does(script)
    for name in ("GITLAB_TOKEN", "OAUTH_TOKEN"):
        monkeypatch.setenv(name, "variable")
    found = find_token(ForgeSettings(host, "gitlab"))
    assert (found and found[0]) == token


def test_token_of_a_private_gitlab_does_not_go_to_the_public_one(monkeypatch):
    public, private = (
        ForgeSettings("gitlab.com", "gitlab"),
        ForgeSettings("lab.test", "gitlab", token_env="GITLAB_TOKEN"),
    )
    monkeypatch.setenv("GITLAB_TOKEN", "secret")
    assert [find_token(forge, configured=[private]) for forge in (public, private)] == [
        None,
        ("secret", "GITLAB_TOKEN"),
    ]
    for host, is_sent in (("[typo", False), ("https://lab.test", False), ("gitlab.com", True)):
        monkeypatch.setenv("GITLAB_HOST", host)
        assert bool(find_token(public)) == is_sent


@pytest.mark.parametrize("script", ["echo 'Not logged in'; exit 1", "true", "exec sleep 600"])
def test_gh_that_fails_or_hangs_gives_no_token(gh, script):
    gh.does(script)
    with pytest.raises(StepError, match=r"no token\. Set GH_TOKEN or GITHUB_TOKEN, or run `gh auth login"):
        find_token(ForgeSettings("github.com", "github"), timeout=0.2)


@pytest.mark.parametrize("token", ["", "secret\nX-Other: 1", "secrét"])
def test_missing_or_garbled_token_sends_nothing(forge, monkeypatch, token):
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    why = forge.ask().why
    assert TOKEN_VARIABLE in why and "secr" not in why and forge.calls == []


def test_refused_token_is_not_tried_again(forge, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "expired")
    assert f"Renew the token in {TOKEN_VARIABLE}" in forge.ask().why and len(forge.calls) == 1


@pytest.mark.parametrize("padding", [0, 290])
def test_echoed_token_is_hidden_even_where_the_message_is_cut(github, padding):
    github.reply_with(Response({"errors": [{"message": "x" * padding + TOKEN}]}))
    assert github.ask().why.endswith("[token]")


def test_echoed_token_reaches_no_output_and_no_file(box, app):
    tree = app.merged("a")
    box.github.intercept = lambda call: Response({"errors": [{"message": call.headers["authorization"]}]})
    commands = [("-v", "sweep", "--once"), ("why", tree), ("doctor",), ("status",), ("log", "--json")]
    outputs = [box.cli(*command, code=None).output for command in commands]
    assert all("Bearer [token]" in output and TOKEN not in output for output in outputs)
    assert not any(TOKEN.encode() in (body or b"") for _, body in contents(box.state).values())


@pytest.mark.parametrize("status", [301, 307])
def test_redirect_to_another_server_is_not_followed(forge, bystander, status):
    forge.reply_with(Response("", status, {"Location": f"{bystander.url}/api/v1/repos/team/app"}))
    assert "api_url" in forge.ask().why and bystander.calls == []


def test_plain_http_goes_through_no_proxy(forge, bystander, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, bystander.url)
    assert isinstance(forge.ask(), Found) and bystander.calls == []


def test_hooks_get_no_variable_that_holds_a_token():
    config = Config(forge=(ForgeSettings("hub.test", "gitea", token_env="OWN"),))
    variables = {
        "OWN": TOKEN,
        "GH_TOKEN": "x",
        "COPY": f"https://{TOKEN}@hub.test",
        "EDITOR": "ex",
    }
    assert without_tokens(config, variables) == {"EDITOR": "ex"}
