import pytest

from cleanupd.git.config import read_config_file, remove_branch_sections
from cleanupd.git.run import Git


@pytest.mark.parametrize(
    "text",
    [
        '[branch "gone"]\n\tremote = origin\n[branch "gone.too"]\n\tremote = kept\n',
        '[branch "gone"]\n\tremote = origin\n[user]\n\tname = Kept\n[branch "gone"]\n\trebase = true\n',
        '[branch "gone"]\r\n\tremote = origin\r\n[branch "Gone"]\r\n\tremote = kept\r\n',
        '  [branch "gone"] # a remark\n\tremote = origin\n[user]\n\tname = Kept',
        '[alias]\n\tkept = one \\\n[branch "gone"]\n\tother = kept\n[branch "gone"]\n\tremote = origin\n',
    ],
)
def test_removing_a_branchs_settings_ends_as_git_would_have_it(app, text):
    git, config, copy = Git(), app.path / ".git/config", app.path / "copy"
    for file in (copy, config):
        file.write_bytes(config.read_bytes() + text.encode())
    app.sh("git config --file copy --remove-section branch.gone")

    remove_branch_sections(git, config.parent, {"gone"})

    left = read_config_file(git, config)
    assert left == read_config_file(git, copy)
    assert "branch.gone.remote" not in left
