import json
import shlex

import pytest

from tests.support.box import contents

THEIRS = {
    "model": "größe",
    "hooks": {"Stop": [], "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}]},
}


@pytest.fixture
def settings(box):
    file = box.home / ".claude/settings.json"
    file.parent.mkdir()
    return file


def commands(file, event="PreToolUse"):
    return [hook["command"] for group in json.loads(file.read_bytes())["hooks"][event] for hook in group["hooks"]]


@pytest.mark.parametrize(("indent", "line_end"), [(2, "\n"), ("\t", "\r\n")])
def test_uninstall_leaves_the_file_as_it_was(box, settings, indent, line_end):
    real = box.home / "dotfiles.json"
    real.write_text(json.dumps(THEIRS, indent=indent, ensure_ascii=False) + "\n", newline=line_end)
    real.chmod(0o600)
    settings.symlink_to(real)
    (settings.parent / "skills").mkdir()
    before = contents(box.home)
    assert "Would add the hook" in box.cli("agents", "install", "--dry-run").stdout and contents(box.home) == before

    box.cli("agents", "install")
    installed = contents(box.home)
    assert commands(settings)[0] == "lint" and commands(settings)[1:] == commands(settings, "SessionStart")
    assert (settings.parent / "skills/cleanupd/SKILL.md").read_text().startswith("---\nname: cleanupd\ndescription: ")
    assert "already" in box.cli("agents", "install").stdout
    box.cli("agents", "uninstall", "--dry-run")
    assert contents(box.home) == installed and not (box.home / ".codex").exists()
    box.cli("agents", "uninstall")
    assert contents(box.home) == before


def test_codex_follows_its_home_and_must_be_trusted(box, monkeypatch):
    assert "Name one" in box.cli("agents", "install", code=2).stderr
    monkeypatch.setenv("CODEX_HOME", str(box.root / "codex"))
    assert "trusted" in box.cli("--config", box.config, "agents", "install", "codex").stdout
    assert shlex.split(commands(box.root / "codex/hooks.json")[0])[-3:] == ["--config", str(box.config), "hook"]
    assert (box.home / ".agents/skills/cleanupd/SKILL.md").exists() and "until you trust" in box.cli("doctor").stdout
    (box.root / "codex/config.toml").write_text(f'[hooks.state."{box.root}/codex/hooks.json:pre_tool_use:0:0"]')
    assert "until you trust" not in box.cli("doctor").stdout


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf{}\r\n", "{}".encode("utf-16")])
def test_settings_as_editors_save_them(box, settings, content):
    settings.write_bytes(content)
    box.cli("agents", "install")
    assert len(commands(settings)) == 1


@pytest.mark.parametrize(
    "content",
    [
        b"{broken",
        b"[]",
        b'{"hooks": []}',
        b'{"hooks": {"Stop": [1]}}',
        b'{"a": 1, "a": 2}',
        b"// mine\n{}",
        b'{"a": "\xe9"}',
    ],
)
def test_a_file_that_it_cannot_parse_stops_everything(box, settings, content):
    settings.write_bytes(content)
    before = contents(box.home)
    for verb in ("install", "uninstall"):
        assert str(settings) in box.cli("agents", verb, "codex", "claude-code", code=1).stderr
    assert contents(box.home) == before


def test_the_users_own_skill_and_commands_stay(box, settings):
    skill = settings.parent / "skills/cleanupd/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("mine")
    mine = ["cleanupd hook && notify", "lint hook", "cleanupd done", "it's"]
    settings.write_text(json.dumps({"hooks": {"PreToolUse": [{"hooks": [{"command": it} for it in mine]}]}}))
    assert "is your own" in box.cli("agents", "install").stderr
    box.cli("agents", "uninstall")
    assert commands(settings) == mine and skill.read_text() == "mine"


def test_doctor_runs_the_hook_and_install_mends_it(box, settings):
    assert "claude-code has no hook" in box.cli("doctor").stdout
    box.cli("agents", "install")
    (working,) = commands(settings)
    broken = box.root / "old/cleanupd"
    settings.write_text(settings.read_text().replace(working, f"{broken} hook"))
    assert "cannot be started" in box.cli("doctor", code=1).stdout
    broken.parent.mkdir()
    broken.write_text("#!/bin/sh\necho No such command >&2; exit 2\n")
    broken.chmod(0o755)
    assert "No such command" in box.cli("doctor", code=1).stdout
    box.cli("agents", "install")
    assert commands(settings) == [working] and "the hook of claude-code runs" in box.cli("doctor").stdout
