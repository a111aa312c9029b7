"""Which files among installed packages count as a person's."""

import json
import os
from hashlib import sha256

import pytest

from cleanupd.observe.hand_edits import find_hand_edits
from tests.support.builds import PACKAGES, npm_install, pip_install, write


def edits_in(cache):
    return {path.removeprefix(f"{cache.name}/") for path in find_hand_edits({cache.name: cache})}


@pytest.mark.parametrize("mark", [".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", None])
def test_node_files_that_came_after_the_install(tmp_path, mark):
    npm_install(modules := tmp_path / "node_modules", mark)
    by_tools = {".cache/babel/x": "", "left/.vite/deps.js": "", "left/x.tsbuildinfo": "", ".DS_Store": ""}
    write(modules, by_tools | {".bin/left": "#!/bin/sh\nbasedir=$(dirname $0)", "left/huge": "x" * (2**20 + 1)})
    assert edits_in(modules) == set()
    mine = {"left/index.js", "@team/right/lib/added.js", "mine.js", ".bin/mine"}
    write(modules, dict.fromkeys(mine, "mine") | {"left/largest": "x" * 2**20})
    assert edits_in(modules) == {*mine, "left/largest"}


@pytest.mark.parametrize(
    ("manifest", "is_built"), [("{}", False), ("[cut off", False), ('{"scripts": {"postinstall": "make"}}', True)]
)
def test_patch_outlives_a_later_install_and_a_packages_own_output_is_none(tmp_path, manifest, is_built):
    npm_install(modules := tmp_path / "node_modules")
    write(modules, {"left/package.json": manifest}, seconds_ago=3600)
    write(modules, {"left/index.js": "patched", "left/build/left.node": "built"}, seconds_ago=1800)
    write(modules, {"new/package.json": "{}", "left/generated.js": "", ".package-lock.json": "{}"}, seconds_ago=60)
    output = set() if is_built else {"left/build/left.node", "left/generated.js"}
    assert edits_in(modules) == {"left/index.js", *output}


def test_patched_manifest_outlives_a_later_install(tmp_path):
    npm_install(modules := tmp_path / "node_modules", seconds_ago=0)
    write(modules, {"@team/right/package.json": "{ }", "@team/right/lib/main.js": "patched"}, seconds_ago=-60)
    write(modules, {".package-lock.json": "{}"}, seconds_ago=-120)
    assert edits_in(modules) == {"@team/right/package.json", "@team/right/lib/main.js"}


@pytest.mark.parametrize(("count", "expected"), [(199, 200), (201, 1)])
def test_hundreds_of_files_at_once_are_a_tools_but_hide_no_patch(tmp_path, count, expected):
    npm_install(modules := tmp_path / "node_modules")
    write(modules, {"left/index.js": "patched"}, seconds_ago=1800)
    write(modules, {f"@team/right/generated/{number}.js": "" for number in range(count)})
    assert len(edits_in(modules)) == expected and "left/index.js" in edits_in(modules)


@pytest.mark.parametrize("name", [".venv", "env", ".tox/py311"])
def test_python_files_that_differ_from_their_record(tmp_path, name):
    pip_install(environment := tmp_path / name)
    cache, inside = (environment.parent, "py311/") if "/" in name else (environment, "")
    write(environment / PACKAGES, {"six/__pycache__/moves.pyc": "", "_virtualenv.pth": ""})
    os.utime(environment / PACKAGES / "six/moves.py")
    assert edits_in(cache) == set()
    mine = {f"{PACKAGES}/six/__init__.py", f"{PACKAGES}/sitecustomize.py", "bin/six", "bin/mine", "bin/activate"}
    write(environment, dict.fromkeys(mine, "mine"))
    assert edits_in(cache) == {inside + path for path in mine}


@pytest.mark.parametrize("record", [b"", b"\xff\xfe\0", b"six/moves.py", b'"unclosed'])
def test_damaged_record_vouches_for_nothing(tmp_path, record):
    pip_install(environment := tmp_path / ".venv")
    (environment / PACKAGES / "six-1.dist-info/RECORD").write_bytes(record)
    assert edits_in(environment) == {f"{PACKAGES}/six/__init__.py", f"{PACKAGES}/six/moves.py", "bin/six"}


def test_conda_files_that_differ_from_their_record(tmp_path):
    files = {"lib/libz.so": "zlib", "bin/tool": "#!/here/bin/python", f"{PACKAGES}/six.py": "six"}
    paths = [{"_path": path, "sha256_in_prefix": sha256(text.encode()).hexdigest()} for path, text in files.items()]
    record = {"conda-meta/all-1.json": json.dumps({"paths_data": {"paths": paths}}), "conda-meta/cut-1.json": "{"}
    write(environment := tmp_path / ".venv", files | record, seconds_ago=3600)
    assert edits_in(environment) == set()
    mine = {f"{PACKAGES}/six.py", "etc/conda/activate.d/env_vars.sh"}
    write(environment, dict.fromkeys(mine, "mine"))
    assert edits_in(environment) == mine
