import shutil

import pytest

from cleanupd.config.settings import Config, ForgeSettings
from cleanupd.forges.hosts import Hosts, resolve_ssh_alias

BELOW_A_PATH = ForgeSettings("lab.test", "gitlab", "https://lab.test/code/api/graphql")
HOSTS = Hosts(Config(forge=(ForgeSettings("hub.test", "github"), BELOW_A_PATH)))

needs_ssh = pytest.mark.skipif(not shutil.which("ssh"), reason="ssh is not installed")


def remotes(settings, aliases=None):
    config = {key: (value,) if isinstance(value, str) else value for key, value in settings.items()}
    found = HOSTS.remotes(config, lambda host: (aliases or {}).get(host, host))
    return [(remote.name, str(remote.repo)) for remote in found]


def write_ssh_config(box, text):
    (box.home / ".ssh").mkdir()
    (box.home / ".ssh/config").write_text(text)


@pytest.mark.parametrize(
    "url",
    [
        "https://hub.test/team/app",
        "https://hub.test/team/app.git/",
        "HTTPS://Hub.Test/Team/App.GIT",
        "http://hub.test:3000/team/app.git",
        "https://name:p@ss[word@hub.test:8443/team/app.git",
        "https://hub.test/below/a/path/team/app.git",
        "https://hub.test/team/%61pp?x=a/b#c/d",
        "git://hub.test/team/app.git",
        "ssh://git@hub.test:2222/team/app.git",
        "git+ssh://git@hub.test/team/app",
        "git@hub.test:team/app.git",
        "git@hub.test:/team/app.git",
        "git@HUB.test:team/app/",
        "hub.test:team/app",
        "[hub.test:2222]:team/app.git",
        "[git@hub.test:2222]:team/app.git",
        "git@[hub.test:2222]:team/app.git",
    ],
)
def test_spellings_of_one_repo(url):
    assert remotes({"remote.origin.url": url}) == [("origin", "hub.test/team/app")]


@pytest.mark.parametrize(
    ("url", "repo"),
    [
        ("ssh://git@ssh.github.com:443/team/app.git", "github.com/team/app"),
        ("https://www.github.com/team/app.js", "github.com/team/app.js"),
        ("ssh://git@[::1]:22/team/app", "::1/team/app"),
        ("git@[::1]:team/app", "::1/team/app"),
        ("https://hub.test@other.test/team/app", "other.test/team/app"),
        ("https://hub.test.other.test/team/app", "hub.test.other.test/team/app"),
        ("https://other.test/x@hub.test/team/app", "other.test/team/app"),
        ("other.test:x@hub.test:a/team/app", "other.test/team/app"),
    ],
)
def test_host_is_the_one_that_git_would_reach(url, repo):
    assert remotes({"remote.origin.url": url}) == [("origin", repo)]


@pytest.mark.parametrize(
    "url",
    [
        *("", "/srv/team/app.git", "../team/app", "./hub.test:team/app", "file://hub.test/team/app"),
        *("ext::run team/app", "https:///team/app", "https://hub.test/app", "https://hub.test/../app"),
        *("https://hub.test:port/team/app", 'git@hub.test:team/a"pp', "https://hub.test/team/a%0App"),
    ],
)
def test_urls_that_name_no_hosted_repo(url):
    assert remotes({"remote.origin.url": url}) == []


def test_longest_instead_of_wins():
    settings = {
        "url.https://other.test/.insteadof": "h:",
        "url.git@hub.test:team/.insteadof": ("unused:", "h:t/"),
        "remote.my.fork.url": "h:t/app",
        "remote.second.url": "h:x/app",
    }
    assert remotes(settings) == [("my.fork", "hub.test/team/app"), ("second", "other.test/x/app")]


def test_push_urls_follow_every_fetch_url():
    settings = {"remote.a.pushurl": "hub.test:me/app", "remote.a.url": ("hub.test:team/app", "hub.test:copy/app")}
    assert [repo for _, repo in remotes(settings)] == ["hub.test/team/app", "hub.test/copy/app", "hub.test/me/app"]


@pytest.mark.parametrize(("more", "owner"), [({}, "me"), ({"remote.a.pushurl": "hub.test:named/app"}, "named")])
def test_push_instead_of_applies_unless_there_is_a_push_url(more, owner):
    settings = {"url.hub.test:me/.pushinsteadof": "hub.test:team/", "remote.a.url": "hub.test:team/app"}
    assert remotes(settings | more) == [("a", "hub.test/team/app"), ("a", f"hub.test/{owner}/app")]


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("Work:team/app", "hub.test"),
        ("ssh://git@Work/team/app", "hub.test"),
        ("https://Work/team/app", "work"),
        ("hub.test:team/app", "hub.test"),
    ],
)
def test_aliases_apply_only_to_unknown_hosts_over_ssh(url, host):
    aliases = {"Work": "hub.test", "hub.test": "tunnel.test"}
    assert remotes({"remote.origin.url": url}, aliases) == [("origin", f"{host}/team/app")]


@needs_ssh
def test_sweep_follows_instead_of_and_then_an_ssh_alias(box, app):
    write_ssh_config(box, "Host work\n  HostName hub.test\n")
    app.sh("git config --global url.git@work:team/.insteadOf w:; git remote set-url origin w:app")
    assert box.reason(app.merged("a")) == "merged"


def test_odd_host_name_is_never_handed_to_ssh(box, monkeypatch):
    box.sh("printf '#!/bin/sh\\necho hostname resolved\\n' > ssh; chmod +x ssh")
    monkeypatch.setenv("PATH", str(box.root))
    assert [resolve_ssh_alias(name) for name in ("plain", "a$(true)")] == ["resolved", "a$(true)"]


@pytest.mark.parametrize("trouble", ["no ssh", "broken config"])
def test_alias_that_cannot_be_resolved_stays_as_it_is(box, monkeypatch, trouble):
    write_ssh_config(box, "Host work\n  HostName hub.test\n" + "Nonsense yes\n" * (trouble == "broken config"))
    if trouble == "no ssh":
        monkeypatch.setenv("PATH", str(box.root))
    assert resolve_ssh_alias("work") == "work"


@pytest.mark.parametrize(
    "path",
    ["team/app/pull/12", "Team/App/pulls/12/files ", "team/app/pull/12.diff", "git/team/app/pull/12?w=1#comment-3"],
)
def test_spellings_of_a_pr_url(path):
    pull = HOSTS.pull_from_url(f"https://hub.test:8443/{path}")
    assert (str(pull.repo), pull.number) == ("hub.test/team/app", 12)


@pytest.mark.parametrize(
    "url",
    [
        *("12", "hub.test/team/app/pull/12", "ssh://hub.test/team/app/pull/12", "https://hub.test/app/pull/12"),
        *(f"https://hub.test/team/app/{end}" for end in ("", "issues/12", "pull/0", "pull/12x", "pull/" + "9" * 12)),
    ],
)
def test_urls_of_no_pr(url):
    assert HOSTS.pull_from_url(url) is None


@pytest.mark.parametrize("end", ["", "/issues/3", "/pull/3/files"])
def test_web_addresses_name_their_repo(end):
    assert str(HOSTS.repo_from_url(f"https://hub.test/team/app{end}")) == "hub.test/team/app"


@pytest.mark.parametrize(
    ("url", "repo"),
    [
        ("git@gitlab.com:Corp/team/app.git", "gitlab.com/corp/team/app"),
        ("ssh://git@altssh.gitlab.com:443/corp/team/app", "gitlab.com/corp/team/app"),
        ("https://lab.test/code/corp/team/app.git", "lab.test/corp/team/app"),
        ("lab.test:code/team/app", "lab.test/code/team/app"),
    ],
)
def test_gitlab_projects_have_subgroups(url, repo):
    assert remotes({"remote.origin.url": url}) == [("origin", repo)]


@pytest.mark.parametrize(
    ("end", "number"),
    [("-/merge_requests/12/diffs", 12), ("merge_requests/12", 12), ("-/issues/12", None), ("-/work_items/12", None)],
)
def test_gitlab_addresses(end, number):
    url = f"https://gitlab.com/corp/pull/7/app/{end}"
    pull = HOSTS.pull_from_url(url)
    assert (HOSTS.repo_from_url(url).path, pull and pull.number) == ("corp/pull/7/app", number)


@pytest.mark.parametrize(
    ("key", "is_asked"), [("mirror.url", False), ("origin.pushurl", False), ("upstream.url", True)]
)
def test_mirror_on_gitlab_com_is_asked_only_with_an_entry(key, is_asked):
    config = {"remote.origin.url": ("hub.test:team/app",), f"remote.{key}": ("gitlab.com:team/app",)}
    with_entry = Hosts(Config(forge=(*HOSTS.config.forge, ForgeSettings("gitlab.com", "gitlab"))))
    assert [hosts.remotes(config, str)[1].on_known_forge for hosts in (HOSTS, with_entry)] == [is_asked, True]
