import json

import pytest

from cleanupd.summary.markdown import markdown_lines
from tests.summary.artifacts import json_verdict, pytest_output, reviews, summary_of

BOXES = "## Verdict\n[{}] **APPROVED** - go on\n[{}] **REVISE** - not yet\n"
APPROVE, REVISE = BOXES.format("x", " "), BOXES.format(" ", "x")


def reviewed(tmp_path, *texts):
    return summary_of(tmp_path, reviews(*texts), "7-lld")


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (json_verdict("approved", "A small thing"), "APPROVED"),
        (json_verdict("DISCUSS", summary="Verdict: APPROVED"), "BLOCKED"),
        (f"```json\n{json_verdict('REJECTED')}\n```\nThanks.", "BLOCKED"),
        ('{"verdict": "REVISE", "blocking_issues": ["a,]",],}', "BLOCKED"),
        ('{"other": 1}\n' + APPROVE, "APPROVED"),
        ("\nVerdict: APPROVED\n" + REVISE, "APPROVED"),
        ("# Design Verdict: BLOCK\n" + APPROVE, "BLOCKED"),
        ("**Verdict:** PASS\n" + REVISE, "BLOCKED"),
        ("# Review\n**Verdict:** APPROVED\n" + REVISE, "BLOCKED"),
        ("# Review\n## Checks\n[x] **APPROVED** sources\n" + REVISE + "## After\n[x] APPROVED", "BLOCKED"),
        ("# Review\n## 5. Verdict\n- [X] APPROVED\n- [ ] REVISE", "APPROVED"),
        (f"# Review\n{REVISE}Next time:\n```\n{APPROVE}```", "BLOCKED"),
        (f"```markdown\n# Review\n{APPROVE}```", "APPROVED"),
        (f"# Review\nVerdict: APPROVED\n```\n{REVISE}", "BLOCKED"),
        ("# Review\nVerdict: APPROVED\ntext\n**Verdict: REJECTED - too thin**", "BLOCKED"),
    ],
)
def test_the_first_form_that_applies_gives_the_verdict(tmp_path, text, verdict):
    summary = reviewed(tmp_path, text)
    assert [one.decision for one in summary.verdicts] == [verdict]
    assert summary.outcome == ("SUCCESS" if verdict == "APPROVED" else "FAILURE")
    assert set(summary.notes) <= {"001-verdict.md blocks, but gives no reason that can be read."}


@pytest.mark.parametrize(
    "text",
    [
        BOXES.format(" ", " "),
        BOXES.format("x", "x"),
        "Verdict: NOT APPROVED",
        "Verdict: APPROVED | REVISE",
        "# Review\n**Verdict:** PASS",
        "It could be APPROVED.",
        json_verdict("MAYBE"),
        json_verdict(None),
        '{"verdict": "APPROVED", "summ',
        pytest.param('{"a":' * 50_000, id="deep"),
    ],
)
def test_an_unclear_verdict_is_a_note(tmp_path, text):
    summary = reviewed(tmp_path, text)
    assert (summary.outcome, summary.verdicts) == ("UNKNOWN", [])
    assert [note.split()[0] for note in summary.notes] == ["001-verdict.md"]


def test_objections_in_markdown(tmp_path):
    text = """# Review
## Tier 1: Blocking
### Cost
- [ ] No issues found.
- [ ] **Legal:** None.
### Safety
- [ ] **Deletes data:** the purge has
  no dry run.
- [x] **Backups:** checked
## Tier 2
- [ ] No high-priority issues found. Well done.
- [ ] No rollback test
## Tier 3
- [ ] **Naming:** a matter of taste
## Required Changes
1. Cap the retries:
   - at five
Thank you.
## Feedback Items
- Name the owner
## Summary
- Good work
"""
    assert reviewed(tmp_path, text + REVISE).verdicts[0].issues == [
        "Deletes data: the purge has no dry run.",
        "No rollback test",
        "Cap the retries: at five",
        "Name the owner",
    ]


def test_objections_in_json_of_loose_shape(tmp_path):
    listed = [{"issue": "Shorter names", "severity": "SUGGESTION"}, "Plain \ud800text", {"issue": 4}, None]
    verdict = reviewed(tmp_path, json.dumps({"Verdict": "REVISE", "blocking_issues": listed})).verdicts[0]
    assert verdict.issues == ["Suggestion: Shorter names", "Plain \\ud800text"]


def test_a_flood_of_objections_is_cut_and_noted(tmp_path):
    items = "".join(f"- Fault {n}\n" + "  and more\n" * 99 for n in range(80))
    summary = reviewed(tmp_path, f"{REVISE}## Feedback Items\n{items}")
    assert len(summary.verdicts[0].issues) == 50 and max(map(len, summary.verdicts[0].issues)) <= 700
    assert "more objections" in summary.notes[0]


def test_an_enormous_json_verdict_keeps_its_decision(tmp_path):
    summary = reviewed(tmp_path, json_verdict("REVISE", summary="x" * 700_000))
    assert summary.outcome == "FAILURE" and "too large" in summary.notes[-1]


def test_reworded_objections_recur_and_merely_similar_ones_do_not(tmp_path):
    summary = reviewed(
        tmp_path,
        json_verdict("REVISE", "No retry test", "Unbounded loop: it never ends", "Security: token in the log"),
        json_verdict("REVISE", "No timeout test", "Unbounded Loop (HIGH): the cap is unused", "Security: open port"),
        json_verdict("REVISE", "There are still no retry tests"),
    )
    assert [(one.text, len(one.filenames), one.is_open) for one in summary.objections[:3]] == [
        ("There are still no retry tests", 2, True),
        ("Unbounded loop: it never ends", 2, False),
        ("Security: token in the log", 1, False),
    ]
    assert "3 of 3 reviews blocked, and 2 objections came back" in summary.what_didnt_work[0]
    assert summary.recommendations[0] == "Answer the open objection: There are still no retry tests (003-verdict.md)."


def test_a_block_with_no_objections_gives_its_rationale(tmp_path):
    summary = reviewed(tmp_path, "Verdict: BLOCKED\n**Rationale:** the plan has no tests")
    assert summary.recommendations == ["Answer the open objection: the plan has no tests (001-verdict.md)."]


def test_approval_counts_only_the_blocks_since_the_one_before(tmp_path):
    summary = reviewed(tmp_path, REVISE, REVISE, APPROVE, REVISE, APPROVE)
    assert summary.what_worked == ["Approved after 1 blocked round (005-verdict.md)."]


@pytest.mark.parametrize(
    ("name", "files", "outcome"),
    [
        ("7-testing", reviews(APPROVE) | {"009-filed.json": "{}"}, "UNKNOWN"),
        ("7-testing-2", reviews(APPROVE), "UNKNOWN"),
        ("7-testing-n1", reviews(REVISE), "UNKNOWN"),
        ("7-testing-guide", reviews(APPROVE), "SUCCESS"),
        ("draft", reviews(REVISE) | {"009-filed.json": "{}"}, "SUCCESS"),
        ("7-lld", {"001-response-verdict.md": APPROVE, "002-review-prompt.md": APPROVE}, "UNKNOWN"),
    ],
)
def test_outcome_without_test_runs(tmp_path, name, files, outcome):
    assert summary_of(tmp_path, files, name).outcome == outcome


def checklist(*items, heading="Tier 2"):
    return f"## {heading}\n" + "".join(f"- [ ] {item}\n" for item in items)


@pytest.mark.parametrize("verdict", [APPROVE, REVISE])
@pytest.mark.parametrize(
    "item",
    [
        "**Traceability:** PASS (100%)",
        "**Traceability:** **PASS** (no requirement lacks a test).",
        "**Traceability**: 100% - Pass.",
        "**Traceability:** ✅ all there",
        "**Layout:** Validated. Nothing must move.",
        "**Escaping:** Addressed.",
        "**Test plan:** Section 4 is present and complete.",
        "**Retries:** Correctly capped at five, with no obvious gaps.",
        "**Retries:**\n  Verified.",
        "**Retries:** They are capped at 5, so the loop cannot run away.",
        "**Assertions:** Each scenario has a value; no manual steps are needed.",
        "**Checksums:** Fails closed: if one is missing, the parcel is refused. Good.",
        "**Secrets:** No hardcoded credentials; keys come from the environment.",
        "**License:** No new dependencies are introduced.",
        "**Privacy:** No PII or tokens are logged.",
        "**Fail-Safe:** The design correctly fails closed when the config is missing.",
        "**Scope:** All operations stay inside the export directory.",
        "**Logging:** The new audit log resolves the previous concern.",
        "**Path Structure:** Paths match the existing `src/` layout.",
    ],
)
def test_praise_with_an_empty_box_is_no_objection(tmp_path, item, verdict):
    summary = reviewed(tmp_path, checklist(item) + verdict)
    assert (summary.objections, len(summary.verdicts[0].passes)) == ([], 1)
    assert "Answer" not in str(summary.recommendations)


@pytest.mark.parametrize(
    "item",
    [
        "**Traceability:** PASS for parcels, but letters have no test.",
        "**Path Structure:** Paths do not match the existing layout.",
        "**Path Structure:** Paths must follow the project layout.",
        "**Coverage:** No new tests are added.",
        "**Fail-Safe:** It does not stop correctly when the config is missing.",
        "**Fail-Safe:** It fails closed if the file is gone but exits 0.",
        "**Scope:** All operations must stay inside the export directory.",
        "**Secrets:** Pass the token by a file.",
        "**Escaping:** Not addressed.",
        "**Escaping:** Ensure that labels are escaped correctly.",
        "**Paths:** Validated input is then joined without a check.",
        "**Traceability:** 71%",
        "**Deletion:** Old rates are deleted before the new ones are verified.",
        "**Retries:** the loop runs for ever",
        "No issues found, except that the cap is unused.",
    ],
)
def test_an_objection_may_use_kind_words(tmp_path, item):
    assert [one.is_open for one in reviewed(tmp_path, checklist(item) + REVISE).objections] == [True]


def test_a_pass_clears_an_objection_and_leaves_its_words(tmp_path):
    summary = reviewed(
        tmp_path,
        checklist("**Test Traceability:** letters have no test.") + REVISE,
        checklist("**Test Traceability:** PASS", "**Retries:** no cap.") + REVISE,
        checklist("**Test Traceability:** PASS", "**Retries:** the cap should be documented.") + APPROVE,
    )
    assert [(one.text, one.filenames, one.blocked, one.cleared_in) for one in summary.objections] == [
        ("Test Traceability: letters have no test.", ["001-verdict.md"], True, "002-verdict.md"),
        ("Retries: no cap.", ["002-verdict.md"], True, "003-verdict.md"),
        ("Retries: the cap should be documented.", ["003-verdict.md"], False, None),
    ]
    assert "came back" not in str(summary.what_didnt_work)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (
            "# Verdict: BLOCK\nIt is well laid out. However, a parcel of 0 g is\npriced below zero. Please resubmit.",
            ["However, a parcel of 0 g is priced below zero."],
        ),
        (
            "## Summary\nSome issues must be addressed first.\nThe zones lack a source.\n"
            f"## Tier 1\nNo blocking issues found.\n## Tier 3\n- It should rhyme.\n{REVISE}",
            ["The zones lack a source."],
        ),
        (
            "## Gate: FAILED\n### Missing Required Sections:\n- [ ] **Rollback** - none given\n- [x] Scope\n"
            "1. Test plan\n\n**Verdict: REJECTED - incomplete**",
            ["Missing Rollback - none given", "Missing Test plan"],
        ),
        ("Verdict: REJECTED\n**Missing Required Parts:** owner, deadline", ["Missing owner, deadline"]),
        (
            "Verdict: REVISE\n## Feedback Items\n* Missing required tests\n* No cap",
            ["Missing required tests", "No cap"],
        ),
        ("Verdict: REVISE\n**Zone 9 has no price.**", ["Zone 9 has no price."]),
        ("Verdict: REVISE\n**Blocking Issues:**\n1. Zone 9 overlaps zone 8", ["Zone 9 overlaps zone 8"]),
        (json_verdict("REVISE", summary="A sound plan. The cache is never emptied."), ["The cache is never emptied."]),
        (
            "Verdict: REVISE\n## Blocking Issues\n### 1. Zone 9 overlaps zone 8\n**Evidence:**\n- File: zones.py\n"
            "### 2. Weights have three units\n- Line 40\n## Concerns\n- I like the zone table.",
            ["Zone 9 overlaps zone 8", "Weights have three units"],
        ),
        (
            "Verdict: REVISE\n## Issues\n| # | Severity | Issue |\n|---|---|---|\n"
            "| 1 | Blocking | Zone 9 overlaps zone 8 |\n| 2 | Minor | A name is long |",
            ["Zone 9 overlaps zone 8"],
        ),
        (
            "Verdict: BLOCKED\nNothing locks the file. This must be fixed before work starts.",
            ["Nothing locks the file."],
        ),
        ("Verdict: BLOCKED\nA tidy plan. Prices are floats. Use Decimal.", ["Prices are floats. Use Decimal."]),
        (json_verdict("REVISE", summary="Zones are now tested. The index goes first."), ["The index goes first."]),
        ("Verdict: BLOCKED\nA tidy plan. It needs revision.", []),
    ],
)
def test_reasons_outside_the_usual_lists(tmp_path, text, found):
    assert [objection.text for objection in reviewed(tmp_path, text).objections] == found


@pytest.mark.parametrize(
    ("later", "is_open"),
    [
        ({"009-green-phase.txt": pytest_output(95)}, False),
        ({"009-filed.json": "{}"}, False),
        ({"008-lld.md": "x", "009-green-phase.txt": pytest_output(50)}, False),
        ({"009-green-phase.txt": pytest_output(50)}, True),
    ],
)
def test_an_objection_is_not_open_once_the_work_has_moved_on(tmp_path, later, is_open):
    summary = summary_of(tmp_path, reviews(json_verdict("REVISE", "No cap")) | later, "7-lld")
    assert (summary.objections[0].is_open, "Answer" in str(summary.recommendations)) == (is_open, is_open)


def test_a_suggestion_blocks_nothing(tmp_path):
    listed = [{"issue": "Shorter names", "severity": "SUGGESTION"}, {"issue": "No cap"}]
    text = json.dumps({"verdict": "REVISE", "blocking_issues": listed})
    summary = reviewed(tmp_path, text, text, APPROVE)
    assert summary.recommendations == [
        "In similar work, settle in the first draft what blocked 2 reviews here: No cap (001-verdict.md)."
    ]


def test_a_remark_is_listed_only_where_nothing_else_explains_the_block_and_is_no_lesson(tmp_path):
    remark = "**Loop Bounds:** Five retries are made, so it never spins."
    summary = reviewed(
        tmp_path,
        checklist(remark, "**Label Escaping:** there is none.") + REVISE,
        checklist(remark, "**Label Escaping:** labels go through `escape()`.") + REVISE,
        APPROVE,
    )
    assert [(one.text, one.filenames, one.is_unclear) for one in summary.objections] == [
        ("Loop Bounds: Five retries are made, so it never spins.", ["002-verdict.md"], True),
        ("Label Escaping: there is none.", ["001-verdict.md"], False),
    ]
    assert "Loop Bounds" not in str(summary.recommendations) and "came back" not in str(summary.what_didnt_work)


def test_a_remark_that_a_later_review_calls_addressed_was_an_objection(tmp_path):
    first = checklist("**Secrets:** The key is logged in full.", "**Scope:** Writes go to the repo.")
    summary = reviewed(tmp_path, first + REVISE, checklist("**Secrets:** Addressed.", "**Scope:** PASS") + APPROVE)
    assert [one.is_unclear for one in summary.objections] == [False, True]


def test_nested_bullets_stay_apart(tmp_path):
    changes = "## Required Changes\n1. Specify for bad rows:\n   - skip or abort\n   - the exit code\n"
    (objection,) = reviewed(tmp_path, changes + REVISE).objections
    assert objection.text == "Specify for bad rows: skip or abort; the exit code"


def test_lesson_is_the_first_wording_and_an_open_objection_the_last(tmp_path):
    first, left = "The design uses `src/`, which is not there", "Section 2 was corrected, but not section 9"
    blocks = [checklist(f"**Path Structure:** {text}") + REVISE for text in (first, left)]
    assert left in reviewed(tmp_path / "open", *blocks).recommendations[0]
    (lesson,) = reviewed(tmp_path / "settled", *blocks, APPROVE).recommendations
    assert lesson.endswith(f"{first} (001-verdict.md). Then: Path Structure: {left} (002-verdict.md).")


@pytest.mark.parametrize("dash", [" \u2014 ", "\u2014", " \u2013 ", " - "])
def test_a_remedy_after_a_dash_objects_and_its_confirmation_clears(tmp_path, dash):
    first = checklist(f"**Money Type:** Balances are floats{dash}use cents.")
    second = checklist("**Money Type:** Cents are used, as requested.", "**Rate Limit:** There is none.")
    summary = reviewed(tmp_path, first + REVISE, second + REVISE)
    assert [(one.text[:10], one.is_open, one.is_unclear, one.cleared_in) for one in summary.objections] == [
        ("Rate Limit", True, False, None),
        ("Money Type", False, False, "002-verdict.md"),
    ]


@pytest.mark.parametrize("earlier", ["**Money Type:** Floats lose cents, and must go.", "**Loop Bounds:** PASS"])
def test_a_remark_is_not_open_beside_a_clear_objection(tmp_path, earlier):
    last = checklist("**Money Type:** Cents throughout.", "**Rate Limit:** There is none.")
    summary = reviewed(tmp_path, checklist(earlier) + REVISE, last + REVISE)
    assert [one.text for one in summary.objections if one.is_open] == ["Rate Limit: There is none."]
    assert "Cents throughout" not in "\n".join(markdown_lines(summary))
    assert summary.recommendations == [
        "Answer the open objection: Rate Limit: There is none (002-verdict.md).",
        "That review lists 1 more item that may object; read it whole (002-verdict.md).",
    ]


def test_a_block_on_remarks_alone_is_answered_with_a_doubt(tmp_path):
    summary = reviewed(tmp_path, checklist("**Money Type:** Floats throughout.", "**Scope:** One module.") + REVISE)
    assert summary.recommendations == [
        "Answer what blocked the last review, which may be: Money Type: Floats throughout (001-verdict.md).",
        "Answer what blocked the last review, which may be: Scope: One module (001-verdict.md).",
    ]
    assert "- Perhaps open: Scope: One module (001-verdict.md)." in markdown_lines(summary)


@pytest.mark.parametrize(
    ("first", "later", "objects"),
    [
        ("Emails go to a shared directory. Write them with mode 0600.", "PASS", True),
        ("Emails go to a shared directory. Recommendation: encrypt it.", "PASS", True),
        ("Emails go to a shared directory.", "The export is still readable by all.", True),
        ("Emails go to one directory. Uses the team's key.", "PASS", False),
        ("Emails go to one directory. Write access is by group.", "PASS", False),
    ],
)
def test_a_remedy_or_a_later_complaint_shows_that_a_remark_objected(tmp_path, first, later, objects):
    verdicts = [checklist(f"**Privacy:** {text}", "**Rate Limit:** There is none.") + REVISE for text in (first, later)]
    summary = reviewed(tmp_path, *verdicts)
    assert [one.is_unclear for one in summary.objections if "Emails" in one.text] == [False] * objects


def test_two_complaints_under_one_title_are_each_quoted_from_their_own_review(tmp_path):
    first, second = "Destructive Acts: No dry run.", "Destructive Acts: Symlinks are still followed."
    summary = reviewed(tmp_path, json_verdict("REVISE", first), json_verdict("REVISE", second), APPROVE)
    both = f"{first[:-1]} (001-verdict.md). Then: {second[:-1]} (002-verdict.md)."
    assert summary.recommendations[0].endswith(both)
    assert f"- Raised twice: {both} Cleared" in "\n".join(markdown_lines(summary))


@pytest.mark.parametrize(
    ("sentence", "objects"),
    [
        ("The injection risk is fixed.", False),
        ("The missing index has been addressed.", False),
        ("Both leaks are now gone.", False),
        ("The injection risk is not fixed.", True),
        ("The injection risk is fixed, but ids are unescaped.", True),
        ("The importer leaks rows until the cursor is fixed.", True),
    ],
)
def test_a_fault_that_prose_calls_fixed_is_no_objection(tmp_path, sentence, objects):
    reason = "The merge step lacks a rule for duplicates."
    summary = reviewed(tmp_path, f"## Review Summary\n{sentence} {reason}\n{REVISE}")
    assert {one.text for one in summary.objections} == ({sentence, reason} if objects else {reason})


def test_a_remark_that_a_later_review_finds_still_there_came_back(tmp_path):
    first = checklist("**Worktree Scope:** Archives go to the home directory.", "**Rate Limit:** There is none.")
    later = checklist("**Worktree Scope:** The fallback still goes there.")
    lesson = reviewed(tmp_path, first + REVISE, later + REVISE, APPROVE).recommendations[0]
    assert "what blocked 2 reviews here: Worktree Scope: Archives go to the home directory" in lesson


@pytest.mark.parametrize("heading", ["Tier 1: BLOCKING Issues", "Required Changes", "Blocking Issues", "Blockers"])
@pytest.mark.parametrize(
    "text",
    [
        "Secrets: A password is present in the fixture.",
        "Cache: Every lookup now reads the whole table.",
        "Scope: The purge is thorough, and takes the backups.",
        "Design: No separation of concerns.",
        "Input: Validated in the browser only.",
        "Escaping: Addressed in part.",
        "Rate limit: None. One client can fill the queue.",
        "Secrets: The key is logged. No other issues.",
        "Scope: No issues found. However, the purge takes the backups.",
    ],
)
def test_a_listed_blocker_objects_whatever_its_words(tmp_path, heading, text):
    markdown = checklist(text, "No cap", heading=heading) + REVISE
    for name, review in {"markdown": markdown, "json": json_verdict("REVISE", text, "No cap")}.items():
        first = reviewed(tmp_path / name, review).objections[0]
        assert (first.text, first.is_open, first.is_unclear) == (text, True, False)


@pytest.mark.parametrize("verdict", [APPROVE, REVISE])
@pytest.mark.parametrize("heading", ["Tier 1", "Tier 2", "Concerns", "Missing Required Sections"])
@pytest.mark.parametrize(
    "item",
    [
        "No issues. Nothing is written outside the repo.",
        "**Cost:** No issues found. It calls a model, but only once.",
        "**No blocking security issues found.**",
        "No concerns regarding licences.",
        "**Safety:** It does not delete. No issues found.",
        "**Input:** Addressed by an allow-list.",
        "**Legal:** N/A (it must stay MIT).",
        "**Coverage:** PASS. Recommendation: keep it so.",
    ],
)
def test_an_item_with_a_pass_mark_objects_nowhere(tmp_path, item, heading, verdict):
    assert reviewed(tmp_path, checklist(item, heading=heading) + verdict).objections == []


@pytest.mark.parametrize(
    "review",
    [
        checklist("**Cost:** Local only, with no API calls.", "**Safety:** It never deletes.") + APPROVE,
        "## Tier 1\nNo blocking issues found.\n### Cost\n- [ ] It runs locally.\n- [ ] It never deletes.\n"
        + checklist("No cap")
        + REVISE,
        "## Tier 1\n- [x] It never deletes.\n- [ ] No cap\n" + REVISE,
        checklist("No cap", heading="Tier 1") + checklist("**Labels:** They now go through `escape()`.") + REVISE,
        json_verdict("APPROVED", "The zone table is well laid out."),
    ],
    ids=["approving", "all-clear", "ticked", "beside-a-blocker", "json"],
)
def test_praise_without_a_mark_is_no_lesser_objection(tmp_path, review):
    assert {one.text for one in reviewed(tmp_path, review).objections} <= {"No cap"}


def test_no_issues_in_one_category_clears_no_other(tmp_path):
    text = "## Tier 1\n### Cost\nNo issues found.\n### Safety\n- [ ] The purge takes the backups.\n- [ ] No cap\n"
    assert len(reviewed(tmp_path, text + REVISE).verdicts[0].clear_blockers) == 2


LONG_FAULT = "The importer never closes the rate table after it has read a zone. " * 20
REMEDY = "Open the table once. Close it on exit."


@pytest.mark.parametrize(
    "review",
    [
        checklist(f"**Handles:** {LONG_FAULT}**Recommendation:** {REMEDY}") + REVISE,
        checklist("**Handles:** " + LONG_FAULT.replace(". ", ".\n  ") + f"* **Recommendation:** {REMEDY}") + REVISE,
        checklist(LONG_FAULT, f"*Recommendation*: {REMEDY}") + REVISE,
        checklist(LONG_FAULT) + f"**Recommendation:**\n{REMEDY}\n" + REVISE,
        checklist("No issues found.") + f"**Recommendation:** {REMEDY}\n" + REVISE,
        f"{REVISE}## Blocking Issues\n### 1. It stays open\n{LONG_FAULT}\nRecommendation: {REMEDY}\n- File: a.py",
        f"Verdict: BLOCKED\n{LONG_FAULT}Recommendation: {REMEDY}",
        json_verdict("REVISE", f"{LONG_FAULT * 9}Recommendation: {REMEDY}"),
        json.dumps({"verdict": "REVISE", "blocking_issues": [{"issue": LONG_FAULT, "recommendation": REMEDY}]}),
    ],
    ids=["inline", "nested", "sibling", "next-line", "alone", "heading", "prose", "json", "json-key"],
)
def test_the_reviewers_remedy_is_quoted_whole(tmp_path, review):
    summary = reviewed(tmp_path, review)
    advice = f"Recommendation: {REMEDY[:-1]} (001-verdict.md)."
    assert summary.recommendations[-1].endswith(advice) and len(summary.recommendations[-1]) < 800
    assert "\n".join(markdown_lines(summary)).count(advice) == 2


def test_a_remedy_that_is_too_long_leaves_room_for_the_fault_and_hides_secrets(tmp_path):
    remedy = "Rotate ghp_" + "Qx7" * 12 + " and the others. " * 90
    (issue,) = reviewed(tmp_path, json_verdict("REVISE", f"{LONG_FAULT}Recommendation: {remedy}")).verdicts[0].issues
    assert issue.startswith("The importer never") and "Recommendation: Rotate [hidden] and" in issue
    assert len(issue) <= 700


def test_one_fault_with_two_remedies_is_one_objection(tmp_path):
    remedies = ("stop after five attempts.", "give up when a minute has passed.")
    summary = reviewed(tmp_path, *(json_verdict("REVISE", f"No cap. Recommendation: {it}") for it in remedies))
    assert [len(one.filenames) for one in summary.objections] == [2]


def test_a_folder_that_ends_blocked_is_told_what_its_last_review_asks(tmp_path):
    asked = [f"Zone Table: {word} is wrong" for word in ("weight", "price", "name", "order", "tax", "unit", "size")]
    summary = reviewed(tmp_path, json_verdict("REVISE", "No cap"), json_verdict("REVISE", *asked))
    assert summary.recommendations == [
        *(f"Answer open objection {n} of 7: {text} (002-verdict.md)." for n, text in enumerate(asked[:5], 1)),
        "That review lists 2 more items that may object; read it whole (002-verdict.md).",
    ]


@pytest.mark.parametrize("prose", ["", "Recommendation: REVISE"])
def test_a_block_with_no_reason_sends_the_reader_to_the_review(tmp_path, prose):
    (advice,) = reviewed(tmp_path, f"Verdict: BLOCKED\n{prose}").recommendations
    assert advice.startswith("Read the last review whole") and advice.endswith("(001-verdict.md).")


def test_what_blocked_once_is_advice_for_similar_work_and_a_remedy_comes_first(tmp_path):
    blocking = json_verdict("REVISE", "No cap", "No owner", "Floats lose cents. Recommendation: use integers.")
    advice = reviewed(tmp_path, blocking, APPROVE).recommendations
    assert [line.partition("what blocked 1 review here: ")[2] for line in advice] == [
        "Floats lose cents. Recommendation: use integers (001-verdict.md).",
        "No cap (001-verdict.md).",
    ]
