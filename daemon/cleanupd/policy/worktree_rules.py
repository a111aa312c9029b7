"""What keeps a worktree or branch, in the order in which it is reported. A new reason is one more rule here."""

import re

from cleanupd.model.facts import Candidate
from cleanupd.model.repo import Repo, Worktree, matches
from cleanupd.policy.rules import Rules, describe_mounts, describe_repos, describe_users, within_grace
from cleanupd.text import ago, count, some, span

RULES = Rules[Candidate]()

# Protected, though no trunks: a merge into one proves nothing.
LONG_LIVED = frozenset(
    {"main", "master", "trunk", "develop", "dev", "devel", "development", "integration", "next", "nightly"}
    | {"qa", "uat", "stage", "staging", "preprod", "pre-production", "prod", "production"}
    | {"beta", "canary", "stable", "release", "gh-pages"}
)
_VERSIONED = re.compile(r"(releases?|stable)[-/]v?[0-9][0-9.x]*", re.IGNORECASE)


RULES.add_held()


@RULES.add(
    "protected",
    "no trunk, and not protected",
    "Sweeps leave it alone. See `trunks`, `protect` and `prune_branches` in the config.",
)
def _protected(it: Candidate, now: float) -> str | None:
    if it.branch and it.repo.is_trunk(it.branch):
        return f"{it.branch} is a trunk"
    if it.branch and matches(it.branch, it.repo.settings.protect):
        return f"{it.branch} matches `protect`"
    if it.branch and (it.branch.lower().removeprefix("env/") in LONG_LIVED or _VERSIONED.fullmatch(it.branch)):
        return f"{it.branch} is the name of a long-lived branch"
    if it.worktree and (name := _named_like_a_trunk(it.repo, it.worktree)):
        return f"its directory is named like the trunk {name}"
    if it.worktree and (it.last_to_stay or it.repo.only_checkouts == (it.worktree.path,)):
        return "it is the last worktree of its bare repo"
    if it.worktree is None and not it.repo.settings.prune_branches:
        return "it has no worktree, and `prune_branches` is off"
    return it.proof.detail if it.proof and it.proof.reason == "protected" else None


def _named_like_a_trunk(repo: Repo, worktree: Worktree) -> str | None:
    name, with_parent = worktree.path.name, f"{worktree.path.parent.name}/{worktree.path.name}"
    if repo.is_trunk(name):
        return name
    # Only a glob with a slash, as `*` matches one too: `main*` must not take all that lies in `main-worktrees/`.
    grouped = [glob for glob in (*repo.settings.trunks, *repo.default_branches) if "/" in glob]
    return with_parent if matches(with_parent, grouped) else None


@RULES.add("locked", "not locked", "`git worktree unlock` frees it.")
def _locked(it: Candidate, now: float) -> str | None:
    if it.worktree and it.worktree.lock is not None:
        return f"locked: {it.worktree.lock or 'no reason given'}"
    return None


@RULES.add("busy", "no git operation is paused", "Finish or abort the git operation.")
def _busy(it: Candidate, now: float) -> str | None:
    return it.operation


RULES.add_unknowns()
RULES.add_unproved("pr-open", "It goes once the PR is merged.")
RULES.add_unproved("no-pr", "If it has a PR under another name, `cleanupd register` it.")
RULES.add_unproved("pr-closed", "Reopen the PR, or remove it yourself.", needs_person=True)
RULES.add_unproved("unmerged-commits", "Get those commits merged, or drop them.", needs_person=True)
RULES.add_unproved("not-on-trunk", "It goes once its stack has taken it into a trunk. If that has happened, fetch.")


@RULES.add("missing", "not waiting for a missing directory", "If it was moved, run `git worktree repair` there.")
def _missing(it: Candidate, now: float) -> str | None:
    if it.missing_since is not None and it.missing_grace and now - it.missing_since < it.missing_grace:
        return f"its directory went missing {ago(it.missing_since, now)}; it goes after {span(it.missing_grace)}"
    return None


@RULES.add("recent", "quiet for the whole grace", "It goes once it has been quiet for the grace.")
def _recent(it: Candidate, now: float) -> str | None:
    if not (it.proof and it.proof.finished):
        return None
    events = [(it.proof.at or 0, "merged"), (it.last_moved, "last git activity")]
    if it.worktree:
        events.append((it.worktree.born_ns / 1e9, "created"))
    if it.contents and it.contents.newest:
        events.append((it.contents.newest[0], f"{it.contents.newest[1]} was written"))
    return within_grace(events, it.grace, now)


@RULES.add(
    "in-use",
    "no process is using it",
    "Close those processes, or run `cleanupd sweep --once TARGET --stop-processes`.",
    needs_person=True,
)
def _in_use(it: Candidate, now: float) -> str | None:
    return describe_users(it.users)


@RULES.add(
    "needed",
    "no other checkout depends on it",
    "Point that link elsewhere, or reinstall there. It goes once nothing that stays leads into it.",
    needs_person=True,
)
def _needed(it: Candidate, now: float) -> str | None:
    return f"it is needed by {some([str(dependent) for dependent in it.dependents])}" if it.dependents else None


@RULES.add("nested-repo", "no other repo lies inside", "Move that repo out, or delete it.", needs_person=True)
def _nested_repo(it: Candidate, now: float) -> str | None:
    return describe_repos(it.interior)


@RULES.add("mount", "no mount lies inside", "Unmount it, or remove the worktree yourself.", needs_person=True)
def _mount(it: Candidate, now: float) -> str | None:
    return describe_mounts(it.interior)


@RULES.add("dirty", "no uncommitted work", "Commit, stash or delete that work.", needs_person=True)
def _dirty(it: Candidate, now: float) -> str | None:
    findings = []
    if it.contents:
        for noun, paths in (("modified file", it.contents.changed), ("untracked file", it.contents.untracked)):
            findings += [f"it has {count(len(paths), noun)}: {some(paths)}"] if paths else []
        findings += it.contents.faults
    if it.interior and it.interior.unreadable:
        findings.append(f"{some(it.interior.unreadable)} cannot be read")
    return "; ".join(findings) or None


@RULES.add(
    "unsaved-lineage",
    "no lineage would be lost",
    "Add a worktree on the repo's HEAD branch to save it in, or move the lineage out.",
    needs_person=True,
)
def _unsaved_lineage(it: Candidate, now: float) -> str | None:
    if it.contents and it.contents.lineage and it.repo.lineage_home is None:
        return f"no primary checkout can take {some(it.contents.lineage)}"
    return None


@RULES.add("hook-failed", "", "Run the `before_remove` hook there to see why.", needs_person=True)
def _hook_failed(it: Candidate, now: float) -> str | None:
    return it.hook_refusal
