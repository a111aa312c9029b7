import copy
import json

import pytest

from cleanupd.forges import CommitsOfPull, IssueNumbered, PullNumbered, PullsAtCommit, Unanswered
from cleanupd.model.state import Memos
from tests.forges.rig import APP, BRANCH, commit
from tests.support.github import PAST
from tests.support.server import Response

QUESTIONS = (
    BRANCH,
    PullNumbered(APP, 101),
    PullsAtCommit(APP, commit(2)),
    CommitsOfPull(APP, 101, commit(2)),
    IssueNumbered(APP, 1),
)
# The one `None` that a field may truly have, or a part that the answers do not depend on.
MAY_BE_NULL = {"headRepository", "q2", "parents", "sourceProjectId", "diffHeadSha"}


def assert_diagnosed(answer):
    """By the code that reads replies, not by the net below it."""
    assert isinstance(answer, Unanswered) and "raised" not in answer.why, answer
    answer.why.encode()


def test_bodies_that_are_no_answer(forge):
    texts = ["", "<html>Sign in</html>", '{"data": {"r0"', "[" * 50_000, '{"x":' * 50_000, b"\xff\xfe\0", "NaN"]
    values = [None, 7, [], {}, {"data": None}, {"data": {}}, {"data": {"r0": {}}}]
    values += [] if forge.kind == "gitlab" else [{"data": {"r0": None}}]
    errors = [{"errors": value} for value in ("no", [None], [{}], [{"message": "\ud800"}], [{"path": 3}])]
    for body in (*texts, *map(json.dumps, values + errors)):
        forge.reply_with(Response(body))
        for answer in forge.sweep(*QUESTIONS):
            assert_diagnosed(answer)


def places(value, path=()):
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from places(part, (*path, key))


@pytest.mark.parametrize("wrong", [None, [[]], "\ud800"], ids=["null", "wrong type", "half a character"])
def test_spoiled_field_never_changes_an_answer(forge, wrong):
    """Every field of every reply in turn. Each answer is then either still the true one, or none."""
    forge.hosted.issues[1] = PAST
    replies = {}
    forge.alter(lambda call, response: replies.update({str(call): response}))
    truth = forge.sweep(*QUESTIONS)
    refused = 0
    for url, reply in replies.items():
        for *parents, key in places(reply.body):
            # A null PR and GitLab's null project have tests of their own.
            is_listed_pull = isinstance(key, int) and (parents[-2:] == ["q0", "nodes"] or "/pulls?" in url)
            may_be_null = key in MAY_BE_NULL or (key == "r0" if forge.kind == "gitlab" else is_listed_pull)
            if (wrong is None and may_be_null) or key == "pull_request":
                continue
            part = body = copy.deepcopy(reply.body)
            for parent in parents:
                part = part[parent]
            part[key] = wrong
            served = replies | {url: Response(body, 200, reply.headers)}
            forge.server.intercept, forge.memos = lambda call, served=served: served.get(str(call)), Memos()
            for answer, true in zip(forge.sweep(*QUESTIONS), truth, strict=True):
                if isinstance(answer, Unanswered):
                    assert_diagnosed(answer)
                    refused += 1
                else:
                    assert (answer.value, answer.repo_id) == (true.value, true.repo_id), (parents, key)
                    assert answer.default_branch in ("main", None)
    assert refused > 20
