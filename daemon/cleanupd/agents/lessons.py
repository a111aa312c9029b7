"""Hands an agent the lessons of a repo's earlier work, at the start of its session."""

import json

from cleanupd.config.loading import load_config
from cleanupd.errors import ErrorBoundary
from cleanupd.git.run import Git
from cleanupd.observe.locate import RepoFinder
from cleanupd.observe.repos import read_repos_offline
from cleanupd.paths import learnings_index
from cleanupd.summary.lessons.brief import brief, has_lessons
from cleanupd.summary.lessons.learnings import search_archives
from cleanupd.text import printable


def hand_over_lessons(cwd: str, config_option: str) -> tuple[str, list[str]]:
    """Returns the hook's answer, which is empty if the repo has no lessons, and the warnings."""
    with ErrorBoundary() as boundary:
        config = load_config(config_option)
        finder = RepoFinder(config)
        finder.add_containing(cwd)
        repos, _ = read_repos_offline(Git(config.git_timeout), finder, config)
        archives = [repo.lineage_home for repo in repos if repo.lineage_home and repo.lineage_home.is_dir()]
        if archives and has_lessons(result := search_archives(archives, (), learnings_index())):
            context = "\n".join(map(printable, brief(result)))
            answer = {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": context}}
            return json.dumps(answer) + "\n", []
    return "", [printable(boundary.error)] if boundary.error else []
