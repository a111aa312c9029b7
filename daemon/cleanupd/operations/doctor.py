"""Runs `doctor`, which checks git, config, ledger, processes, repos, forges, trash, service and agents' hooks."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cleanupd.actions.kinds.lookup import check_is_intact
from cleanupd.agents.install import TOOLS, installed_commands
from cleanupd.agents.probe import codex_trusts_no_hook, why_hook_fails
from cleanupd.config.loading import load_config
from cleanupd.config.settings import NEVER, Config
from cleanupd.errors import CleanupdError, LedgerError, describe
from cleanupd.forges.registry import Forges
from cleanupd.forges.tokens import find_token, how_to_get_a_token
from cleanupd.git.run import Git, version
from cleanupd.ledger.database import Ledger, read_ledger
from cleanupd.ledger.state import known_repos, load_memos
from cleanupd.model.questions import Found, IssueNumbered, NoSuchRepo, PullNumbered, RepoName, Unanswered
from cleanupd.model.repo import Repo
from cleanupd.model.state import Memos
from cleanupd.observe.known_sizes import find_low_disks
from cleanupd.observe.locate import RepoFinder, all_entries, locate_all_repos
from cleanupd.observe.repos import read_repos
from cleanupd.observe.stuck_entries import find_troubles
from cleanupd.paths import LEDGER, config_path, state_directory
from cleanupd.policy.answers import not_found
from cleanupd.service.environment import env_file_path, read_env_file
from cleanupd.service.manager import current_manager
from cleanupd.service.presence import read_presence
from cleanupd.system.concurrency import Deadline
from cleanupd.system.filesystems import disk_of, mount_point
from cleanupd.system.processes import find_processes
from cleanupd.text import count, format_size


class Finding(Struct, frozen=True):
    grade: Literal["ok", "hint", "FAULT"]
    topic: str
    text: str


def check_setup(config_option: str | None) -> Iterator[Finding]:
    """Yields the result of each check as soon as it is known. It stops early only if git does not work."""
    state = state_directory()
    path = config_path(config_option)
    config = None
    registered = list[Path]()
    memos = Memos()
    try:
        yield Finding("ok", "git", ".".join(map(str, version())))
    except CleanupdError as error:
        yield Finding("FAULT", "git", str(error))
        return
    try:
        config = load_config(config_option)
        if os.path.exists(path):
            yield Finding("ok", "config", str(path))
        else:
            yield Finding("hint", "config", "none yet; `cleanupd init` writes one")
    except CleanupdError as error:
        yield Finding("FAULT", "config", str(error))
    try:
        registered, memos = _check_ledger(state / LEDGER)
        yield Finding("ok", "ledger", str(state / LEDGER))
    except CleanupdError as error:
        yield Finding("FAULT", "ledger", str(error))
    if problem := find_processes([state])[state].incomplete:
        yield Finding("FAULT", "processes", f"{problem}, so everything is kept.")
    else:
        yield Finding("ok", "processes", "your other processes can be seen")
    if config:
        yield from _check_repos_and_forges(config, registered, memos)
        yield from _check_trash(config)
        if os.path.exists(path):
            yield from _hint_at_policies(config)
    yield from _check_service(state, config)
    yield from _check_agent_hooks()


def _check_ledger(path: Path) -> tuple[list[Path], Memos]:
    """Raises if the ledger is damaged or not writable. Returns the registered repos and the memos."""
    with closing(Ledger(path, read_only=True)) as ledger:
        ledger.check()
        for place in (next(p for p in (path, *path.parents) if os.path.exists(p)), path.parent):
            if os.path.exists(place) and not os.access(place, os.W_OK):
                raise CleanupdError(f"the ledger {path} cannot be written. Make {place} writable.")
        return [known.path for known in known_repos(ledger) if known.is_registered], load_memos(ledger)


def _check_repos_and_forges(config: Config, registered: list[Path], memos: Memos) -> Iterator[Finding]:
    git = Git(config.git_timeout)
    finder = RepoFinder(config)
    finder.add_default_repos(registered, use_cwd=True)
    with closing(Forges(config, git, memos, time.time, Deadline(), retries=False, given=None)) as forges:
        repos, problems = read_repos(git, finder, forges.hosts)
        yield from (Finding("FAULT", "repo", problem) for problem in (*finder.problems, *problems))
        if not finder:
            yield Finding("hint", "repo", "none is configured, and the current directory is in none")
        yield from map(_describe_repo, repos)
        yield from _hint_at_small_filesystems(repos)
        for disk in find_low_disks(repos):
            yield Finding("hint", "disk", f"{disk}; `cleanupd du` shows what would free some")
        on_forges = [repo for repo in repos if not repo.asks_no_forge]
        used = dict.fromkeys(name.host for repo in on_forges for name in repo.forge_repos)
        for host in dict.fromkeys((*used, *(forge.hostname for forge in config.forge))):
            settings = forges.hosts.forge(host)
            assert settings
            try:
                token = find_token(settings, configured=config.forge)
            except CleanupdError as error:
                yield Finding("FAULT" if host in used or not on_forges else "hint", "token", f"{host}: {error}")
                continue
            source = f"from {token[1]}" if token else f"none, so only public repos. {how_to_get_a_token(settings)}"
            yield Finding("ok", "token", f"{host}: {source}")
            yield from _check_host(forges, host, on_forges)


def _describe_repo(repo: Repo) -> Finding:
    text = f"{repo.path}: {count(len(repo.linked), 'worktree')}"
    if repo.asks_no_forge or repo.forge_repos:
        return Finding("ok", "repo", text)
    hosts = ", ".join(sorted({remote.repo.host for remote in repo.remotes} - {""}))
    remedy = f"add a [[forge]] for {hosts}, or set" if hosts else "set"
    return Finding("hint", "repo", f'{text}, but no remote on a known forge; {remedy} proof = "git"')


def _hint_at_small_filesystems(repos: list[Repo]) -> Iterator[Finding]:
    small = {}
    for repo in repos:
        min_free = repo.settings.idle.min_free
        for path in (repo.git_dir, *(tree.path for tree in repo.linked)):
            if min_free and (disk := disk_of(path)) and disk.size < min_free:
                small[mount_point(path)] = disk.size
    for mount, size in small.items():
        text = f"`min_free` leaves {mount} alone, as its whole size is only {format_size(size)}"
        yield Finding("hint", "policy", text)


def _check_host(forges: Forges, host: str, repos: list[Repo]) -> Iterator[Finding]:
    """Checks that a forge answers questions about the PRs and issues of each repo that it hosts."""
    names: dict[RepoName, None] = {name: None for repo in repos for name in repo.forge_repos if name.host == host}
    # PR 1 and issue 1 need not exist. This only tests that the token may ask about them.
    forges.ask(question(name, 1) for name in names for question in (PullNumbered, IssueNumbered))
    answers = {
        name: [forges.answers[question(name, 1)] for question in (PullNumbered, IssueNumbered)] for name in names
    }
    answered = {name for name, both in answers.items() if all(isinstance(answer, Found) for answer in both)}
    for why in dict.fromkeys(a.why for both in answers.values() for a in both if isinstance(a, Unanswered)):
        yield Finding("FAULT", "forge", why)
    for name, (answer, _) in answers.items():
        if isinstance(answer, NoSuchRepo):
            has_other_remote = all(answered & set(repo.forge_repos) for repo in repos if name in repo.forge_repos)
            yield Finding("hint" if has_other_remote else "FAULT", "forge", not_found(name))
    for name, (answer, _) in answers.items():
        if isinstance(answer, Found) and answer.default_branch is None:
            is_pushed = any(repo.remote_branches for repo in repos if name in repo.forge_repos)
            text = f"{name} shows no default branch. Unless it is empty, let the token read its contents"
            yield Finding("FAULT" if is_pushed else "hint", "forge", text)
    if answered:
        yield Finding("ok", "forge", f"{host} answers for {count(len(answered), 'repo')}")


def _check_trash(config: Config) -> list[Finding]:
    faults: list[str] = []
    try:
        with read_ledger() as ledger:
            entries = all_entries(locate_all_repos(config, ledger), faults)
            faults += find_troubles(ledger, entries, partial(check_is_intact, Git(config.git_timeout))).stuck
    except LedgerError:
        return []  # the ledger check has reported this
    all_ok = Finding("ok", "trash", f"{count(len(entries), 'entry', 'entries')}, and none is stuck")
    return [Finding("FAULT", "trash", fault) for fault in faults] or [all_ok]


def _hint_at_policies(config: Config) -> Iterator[Finding]:
    settings = [config, *config.repo]
    if not any(it.idle.removes_any for it in settings):
        text = 'only merged worktrees go. Under [idle], empty = "1d" and park = "14d" clear the rest, reversibly'
        yield Finding("hint", "policy", text)
    if all(it.idle.trim == NEVER and not it.idle.min_free for it in settings):
        text = 'a kept worktree keeps its caches. Under [idle], trim = "3d" and min_free = "10GB" delete those'
        yield Finding("hint", "policy", text)
    if not any(it.snapshots.enabled for it in settings):
        text = "sweeps take no snapshots. Under [snapshots], enabled = true lets `undo` restore what other tools delete"
        yield Finding("hint", "policy", text)
    if all(it.proof == "forge" for it in settings):
        yield Finding("hint", "policy", 'work that was merged without a PR stays; proof = "any" takes it too')
    if config.repo and not config.roots:
        yield Finding("hint", "policy", "a repo that you clone later is not swept; `roots` finds those")


def _check_service(state: Path, config: Config | None) -> Iterator[Finding]:
    manager = current_manager()
    is_installed = manager.definition_path().exists()
    if daemon := read_presence(state):
        yield Finding("ok", "service", f"the daemon is running (pid {daemon.pid})")
    elif failure := manager.failure():
        text = f"{failure}. See `{manager.LOG_COMMAND}`, then run `cleanupd service install`."
        yield Finding("FAULT", "service", text)
    elif is_installed:
        yield Finding("hint", "service", "installed, but not running; `cleanupd service install` starts it")
    else:
        yield Finding("hint", "service", "not installed; `cleanupd service install` does that")
    if is_installed and manager.is_outdated():
        yield Finding("hint", "service", "its restrictions break some hooks; `cleanupd service install` lifts them")
    if not is_installed:
        return
    try:
        path = read_env_file(env_file_path()).get("PATH") or manager.service_path()
    except (CleanupdError, OSError) as error:
        yield Finding("FAULT", "service", describe(error))
        return
    if config and path:
        yield from _check_hooks(config, path)


def _check_hooks(config: Config, service_path: str) -> Iterator[Finding]:
    programs = []
    for settings in (config, *config.repo):
        programs += [argv[0] for argv in (settings.hooks.before_remove, settings.hooks.after_sweep) if argv]
    for program in dict.fromkeys(programs):
        if "/" not in program and not shutil.which(program, path=service_path):
            remedy = "Give its whole path, or run `cleanupd service install` from a shell that finds it."
            yield Finding("FAULT", "hook", f"{program} is not on the service's PATH. {remedy}")


def _check_agent_hooks() -> Iterator[Finding]:
    for name, tool in TOOLS.items():
        try:
            commands = installed_commands(tool)
        except CleanupdError as error:
            yield Finding("hint", "agents", str(error))
            continue
        if tool.home.is_dir() and not commands:
            yield Finding("hint", "agents", f"{name} has no hook; `cleanupd agents install` adds one that saves work")
        for command in commands:
            if fault := why_hook_fails(command):
                yield Finding("FAULT", "agents", f"the hook of {name} {fault}. Run `cleanupd agents install {name}`.")
            elif name == "codex" and codex_trusts_no_hook():
                yield Finding(
                    "hint", "agents", "the hook of codex runs, but Codex skips it until you trust it in /hooks"
                )
            else:
                yield Finding("ok", "agents", f"the hook of {name} runs")
