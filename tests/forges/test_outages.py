import socket
import threading
from contextlib import suppress

import pytest

from cleanupd.forges import Found, PullsOfBranch, RepoName, Unanswered
from cleanupd.system.concurrency import Deadline
from tests.support.github import HOST
from tests.support.server import Response

MANY_REPOS = [PullsOfBranch(RepoName(HOST, "team", f"app{number}"), "a") for number in range(450)]


def test_passing_fault_is_retried_after_growing_pauses(forge, pauses):
    forge.reply_first_with(Response("", 500), Response("", 503))
    assert isinstance(forge.ask(), Found)
    assert len(pauses) == 2 and 0 < pauses[0] < pauses[1]


def test_lasting_fault_costs_few_requests_however_much_is_asked(forge):
    forge.reply_with(Response("<html>", 503))
    assert set(forge.sweep(*MANY_REPOS)) == {Unanswered("hub.test: it answered HTTP 503.")}
    assert len(forge.calls) == (8 if forge.kind == "gitlab" else 6)  # for which it may be a timeout, so it is halved
    forge.reply_with(None)
    assert isinstance(forge.ask(), Found)


def test_without_retries_it_is_asked_once(forge, pauses):
    forge.reply_with(Response("", 502))
    assert "HTTP 502" in forge.ask(retries=False).why
    assert (len(forge.calls), pauses) == (1, [])


def test_closed_port_is_tried_for_the_first_request_alone(forge, pauses):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        answers = forge.sweep(*MANY_REPOS, api_url=f"http://127.0.0.1:{unused.getsockname()[1]}/api")
    assert all("cannot be reached" in answer.why for answer in answers) and len(pauses) == 2


@pytest.mark.parametrize("drip", [b"", b" "], ids=["hung", "trickling"])
def test_reply_that_never_ends_is_cut_off(forge, drip):
    over = threading.Event()

    def serve(listener):
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9999999\r\n\r\n")
            while not over.wait(0.01):
                connection.sendall(drip)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        answer = forge.ask(api_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=0.2, retries=False)
        over.set()
    assert "no answer within 0.2 s" in answer.why


def test_reply_that_breaks_off_is_retried(forge):
    forge.reply_first_with(Response("{", 200, {"Content-Length": 50}))
    assert isinstance(forge.ask(), Found)


def test_huge_reply_is_refused(gitea):
    gitea.reply_with(Response(b" " * (33 << 20)))
    assert "too large" in gitea.ask().why


def test_nothing_is_sent_after_the_deadline(forge):
    assert "no time left" in forge.ask(deadline=Deadline(0)).why and forge.calls == []
