"""Checks what a summary claims about a folder's issue, approval, coverage and failures."""

import pytest

from tests.summary.artifacts import summary_of


@pytest.mark.parametrize(
    ("name", "issue"),
    [
        *((name, None) for name in ("2031-04-05", "2031-04-05-notes", "2031-04-05T06-07-08Z", "2031_12_31_notes")),
        *((name, None) for name in ("2031.4.5", "2031-04-notes", "20310405-notes", "2031040506", "05-04-2031-notes")),
        *((name, 2031) for name in ("2031", "2031-lld", "2031-2", "2031-404-page", "2031-64-bit", "2031-3-way-merge")),
        ("7-2031-04-05", 7),
        ("180-04-05", 180),
    ],
)
def test_a_date_is_no_issue_number(tmp_path, name, issue):
    assert summary_of(tmp_path, {}, name).issue_number == issue
