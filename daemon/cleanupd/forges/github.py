"""Asks GitHub through GraphQL. The look-ups of all repos on a host share requests."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
from msgspec import structs

from cleanupd.forges.api import Api
from cleanupd.forges.github_query import CLOSERS_FIELD, Lookup, PullListing, build_query, read_field
from cleanupd.forges.graphql import Alias, Batches, Body, post, read_or_unanswered
from cleanupd.forges.replies import Failed, Outage, TooHeavy
from cleanupd.model.questions import (
    Answer,
    ForgeQuestion,
    Found,
    IssueNumbered,
    NoSuchRepo,
    PullNumbered,
    PullsOfBranch,
)

_LOOKUPS_PER_REQUEST = 100
_MAX_REPEATS = 5
_OLD_SERVER_RECHECK_SECONDS = 86400


class GitHub:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._memos = api.memos
        self._batches = Batches[Lookup, Answer](api, self._post, _LOOKUPS_PER_REQUEST)
        self._old_server_key = f"github-before-3.16 {api.forge.hostname}"

    def ask(self, questions: Sequence[ForgeQuestion[Any]]) -> dict[ForgeQuestion[Any], Answer]:
        listings = {
            question: self._memos.get(_listing_key(question), PullListing)
            for question in questions
            if isinstance(question, PullsOfBranch)
        }
        since: dict[ForgeQuestion[Any], float] = {it: listing.newest for it, listing in listings.items() if listing}
        # A list that is not read in a single reply may miss an open PR, so its open PRs get a look-up of their own.
        lookups = [Lookup(it, since=since.get(it)) for it in questions] + [Lookup(it, only_open=True) for it in since]
        results = list(self._batches.run(lookups))
        answers = {lookup.question: answer for lookup, answer in results if not lookup.only_open}
        partly_read = [it for it in listings if isinstance(read := answers[it], Found) and not read.value.is_whole]
        # A second round, for the lists that have only now turned out to be long.
        results += self._batches.run([Lookup(it, only_open=True) for it in partly_read if it not in since])
        still_open = {lookup.question: answer for lookup, answer in results if lookup.only_open}
        for question, remembered in listings.items():
            open_pulls = still_open[question] if question in partly_read else None
            answers[question] = self._merge_listings(question, remembered, answers[question], open_pulls)
        return answers

    def _merge_listings(
        self, question: PullsOfBranch, earlier: PullListing | None, read: Answer, open_pulls: Answer | None
    ) -> Answer:
        """Returns all the PRs of a branch: the remembered ones, those just read, and the open ones.

        A long list, as for a name like `patch-1`, is remembered, so that later sweeps read only what has changed.
        """
        if not isinstance(read, Found):
            return read
        listing: PullListing = read.value
        if open_pulls is None:
            return replace(read, value=listing.pulls)
        if not isinstance(open_pulls, Found):
            return open_pulls
        remembered = earlier.pulls if earlier else ()
        oldest_first = (*remembered, *listing.pulls, *open_pulls.value.pulls)
        pulls = tuple({pull.number: pull for pull in oldest_first}.values())
        self._memos.put(
            _listing_key(question), structs.replace(listing, pulls=tuple(it for it in pulls if it.state != "open"))
        )
        return replace(read, value=pulls)

    def _post(self, batch: list[Lookup]) -> list[Answer | Lookup]:
        noticed = self._memos.get(self._old_server_key, float)
        is_old_server = noticed is not None and 0 <= self._api.clock() - noticed < _OLD_SERVER_RECHECK_SECONDS
        request, aliases = build_query(batch, is_old_server)
        reply, body = post(self._api, request, too_heavy=(502, 504))
        errors = body.all_errors
        if any((e.type or "").startswith("RATE_LIMIT") or "rate limit" in e.message.lower() for e in errors):
            raise Outage(self._api.limit.record_exceeded(reply.headers))
        if any(e.type == "RESOURCE_LIMITS_EXCEEDED" or "something went wrong" in e.message.lower() for e in errors):
            raise TooHeavy("it gave up on the request, which may have been too heavy for it.")
        # The path of a schema error starts at the query or a fragment.
        if general := [error for error in errors if not (error.path and re.fullmatch(r"r[0-9]+", str(error.path[0])))]:
            if not is_old_server and any(CLOSERS_FIELD in error.message for error in general):
                self._memos.put(self._old_server_key, self._api.clock())
                return self._post(batch)
            raise Failed(general[0].message or "it sent an error with no message.")
        return [
            read_or_unanswered(self._api, lookup.question.repo, partial(self._read, lookup, alias, body))
            for lookup, alias in zip(batch, aliases, strict=True)
        ]

    def _read(self, lookup: Lookup, alias: Alias, body: Body) -> Answer | Lookup:
        """Returns a look-up's answer from the reply, or the look-up to send next."""
        question = lookup.question
        repo = (body.data or {}).get(alias[0])
        in_repo = [(error.path, error) for error in body.all_errors if error.path and error.path[0] == alias[0]]
        absent = False
        for path, error in in_repo:
            if len(path) == 1 and error.type == "NOT_FOUND":
                return NoSuchRepo()
            if path == alias and error.type == "NOT_FOUND" and isinstance(question, PullNumbered | IssueNumbered):
                absent = True
            elif len(path) == 1 or (path[1] == alias[1] and "nodes" not in path[:-1]):  # else only a list entry is null
                raise Failed(error.message)
        if repo is None and in_repo:
            # An error in another look-up nulls the whole repo. This look-up may succeed when sent without that one.
            if self._api.may_retry and lookup.repeats < _MAX_REPEATS:
                return structs.replace(lookup, repeats=lookup.repeats + 1)
            raise Failed(in_repo[0][1].message)
        if repo is None or (repo[alias[1]] is None and not absent and hasattr(question, "number")):
            raise ValueError("a part of it is missing")
        value = read_field(lookup, repo[alias[1]])
        # This is null if the token may not read contents. Git's own record of the default branch is used then.
        default_branch = msgspec.convert((repo.get("defaultBranchRef") or {}).get("name"), str | None)
        if isinstance(value, Lookup):
            return structs.replace(value, repeats=0)
        return Found(value, repo["nameWithOwner"].lower(), default_branch)


def _listing_key(question: PullsOfBranch) -> str:
    return f"branch-pulls {question.repo} {question.branch}"
