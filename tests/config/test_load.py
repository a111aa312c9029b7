import math
import re
from pathlib import Path

import pytest

from cleanupd.config.loading import load_config
from cleanupd.config.settings import Config, ForgeSettings, HookSettings, IdleSettings, LineageSettings, TrashSettings
from cleanupd.errors import UsageError

EXAMPLE = Path(__file__).parents[2] / "config.example.toml"
FORGE = '[[forge]]\nhost = "git.example.com"\nkind = "gitea"\n'


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        (tmp_path / "mine.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_config(tmp_path / "mine.toml")

    return write_and_load


def test_example_states_the_defaults():
    assert load_config(EXAMPLE) == Config() == load_config()


def test_example_has_every_key_and_its_commented_ones_work(load):
    text = re.sub(r"(?m)^# (\[\[|\w+ = )", r"\1", EXAMPLE.read_text())
    for kind in (Config, ForgeSettings, HookSettings, IdleSettings, LineageSettings, TrashSettings):
        assert [key for key in kind.__struct_fields__ if not re.search(rf"(?m)^\[*{key}\b", text)] == []
    config = load(text.replace("interval =", "# interval ="))
    assert (config.cron, config.forge[0].kind, config.repo[0].lineage.tracked) == ("0 * * * *", "gitea", "commit")


def test_repo_overrides_key_by_key(load):
    top = 'grace = "2h"\nprotect = ["keep/*"]\n[lineage]\ndir = "notes"\n'
    (repo,) = load(f'{top}[[repo]]\npath = "/a"\ngrace = "0s"\n[repo.lineage]\ntracked = "skip"').repo
    assert (repo.grace, repo.protect, repo.lineage) == (0, ("keep/*",), LineageSettings("notes", "skip"))


def test_paths_start_at_home_or_at_the_file(load, tmp_path):
    config = load('roots = ["~/code"]\n[[repo]]\npath = "app"')
    assert (config.roots, config.repo[0].path) == ((str(Path.home() / "code"),), str(tmp_path / "app"))


@pytest.mark.parametrize(("text", "seconds"), [("0s", 0), ("1h30m", 5400), ("1.5d", 129600), ("forever", math.inf)])
def test_durations(load, text, seconds):
    assert load(f'[trash]\nretention = "{text}"').trash.retention == seconds


@pytest.mark.parametrize(("text", "size"), [("10GB", 10**10), ("1.5 GiB", 3 << 29), ("500mb", 5 * 10**8), ("0", 0)])
def test_sizes(load, text, size):
    assert load(f'[idle]\nmin_free = "{text}"').idle.min_free == size


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r\r\n", "\r"])
def test_as_other_systems_save_it(load, encoding, line_end):
    config = load(f'grace = "5m"{line_end}protect = ["café"]{line_end}'.encode(encoding))
    assert (config.grace, config.protect) == (300, ("café",))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('[idle]\nmin_free = "10 gigs"', "idle.min_free"),
        ("[idle]\nmin_free = 10", "idle.min_free"),
        ('[idle]\npark = "forever"', "idle.park"),
        ('grase = "1h"', "unknown key grase. The nearest valid key is grace"),
        ("[trash]\nretension = 1", "trash.retension. The nearest valid key is retention"),
        ('[hooks]\ngrace = "1h"', "hooks.grace. It belongs above the first table"),
        ('retention = "1d"', "It belongs in the trash table"),
        ('[[repo]]\npath = "a"\n[[repo]]\npth = "b"', "repo[1].pth. The nearest valid key is path"),
        ("[[repo]]", "repo[0]: needs the key `path`"),
        ('[repo]\npath = "a"', "Start each with [[repo]]"),
        ('grace = "soon"\n[[repo]]\npath = "a"', ': grace: "soon" is not a duration'),
        ("grace = 10", 'grace: "10" is not a duration'),
        ('grace = "forever"', "is not a duration"),
        ('grace = "-1h"', "is not a duration"),
        ('interval = "99999999w"', "over 100 years"),
        ('git_timeout = "0s"', "git_timeout: a timeout must be above zero"),
        ('trunks = "main"', "trunks: expected a list, got text in quotes"),
        ('prune_branches = "yes"', "prune_branches: expected true or false"),
        ('protect = [""]', "protect[0]: the text is empty"),
        ('[lineage]\ntracked = "mve"', "lineage.tracked: 'mve' is not one of 'branch', 'commit', 'move', 'skip'"),
        ('[lineage]\ndir = "../out"', "is not inside the repo"),
        ('[lineage]\ndir = "/abs"', "is not inside the repo"),
        ('cron = "61 * * * *"', "cron: "),
        ('cron = "0 0 30 2 *"', "cron: "),
        ('cron = "@daily"\ninterval = "1h"', "interval and cron are both set"),
        (FORGE.replace("gitea", "other"), "forge[0].kind: 'other' is not one of"),
        (FORGE.replace("git.example.com", "https://x/"), "host is not a host name"),
        (FORGE * 2, "forge[1].host"),
        (FORGE + 'api_url = "git.example.com/api"', "api_url must be a URL"),
        (FORGE + 'api_url = "https://x:port/api"', "api_url must be a URL"),
        (FORGE + 'api_url = "http://git.example.com/api/v1"\ntoken_env = "T"', "over plain HTTP"),
        ('[[repo]]\npath = "a"\n[[repo]]\npath = "./a"', "repo[1].path"),
        ("grace = ", "not valid TOML"),
        ('\ngrace =\u00a0"1h"', "line 2, column 8). Retype the no-break space"),
        ("```toml\n```", "Remove the Markdown fence"),
        (b"\n# caf\xe9", "line 2 is not UTF-8"),
        (b"a = 1\0\0\0", "it is binary"),
        pytest.param("a = " + "[" * 9000, "not valid TOML", id="deep"),
        pytest.param("#" * 1_000_001, "over 1 MB", id="large"),
    ],
)
def test_fault_is_named_with_its_file_on_one_line(load, text, named):
    with pytest.raises(UsageError) as refusal:
        load(text)
    assert named in str(refusal.value) and "mine.toml" in str(refusal.value) and "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    "line", ['token_env = "ghp_Secret123"', 'token = "ghp_Secret123"', 'api_url = "https://u:ghp_Secret123@x/"']
)
def test_pasted_token_is_refused_and_not_repeated(load, line):
    with pytest.raises(UsageError) as refusal:
        load(FORGE + line)
    assert "Secret" not in str(refusal.value)


@pytest.mark.parametrize("host", ["127.0.0.1:3000", "localhost", "[::1]", "gitea.localhost"])
def test_plain_http_may_carry_a_token_on_loopback(load, host):
    assert load(f'{FORGE}api_url = "http://{host}/api/v1"\ntoken_env = "T"').forge[0].token_env == "T"


def test_named_file_must_exist_and_be_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("CLEANUPD_CONFIG", str(tmp_path / "absent.toml"))
    with pytest.raises(UsageError, match=r"absent\.toml: no such config file"):
        load_config()
    with pytest.raises(UsageError, match="Is a directory"):
        load_config(tmp_path)


def test_bad_config_exits_2_before_anything_is_touched(box, app):
    tree = app.merged("a")
    box.configure("prune = true")
    assert "prune_branches" in box.cli("sweep", "--once", code=2).stderr
    assert tree.exists() and not box.state.exists()
