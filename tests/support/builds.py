"""Small stand-ins for what build tools leave in a worktree, or keep for it in the home directory."""

import base64
import hashlib
import os
import plistlib
import time

TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"
PACKAGES = "lib/python3.11/site-packages"


def write(top, files, seconds_ago=None):
    """Writes each text to its path below `top`, in the order given."""
    when = None if seconds_ago is None else (time.time() - seconds_ago,) * 2
    for path, text in files.items():
        (top / path).parent.mkdir(parents=True, exist_ok=True)
        (top / path).write_text(text)
        os.utime(top / path, when)


def files_in(top):
    return {str(path.relative_to(top)) for path in top.rglob("*") if path.is_file() and ".git" not in path.parts}


def npm_install(modules, mark=".package-lock.json", seconds_ago=3600):
    files = {"left/package.json": "{}", "left/index.js": "left", "@team/right/package.json": "{}"}
    write(modules, files | {"@team/right/lib/main.js": "right"} | ({mark: "{}"} if mark else {}), seconds_ago)


def pip_install(environment):
    installed = {"six/__init__.py": "six = 6\n", "six/moves.py": "moves = []\n", "../../../bin/six": "#!python\n"}
    record = "".join(f"{path},sha256={_digest(text)},{len(text)}\n" for path, text in installed.items())
    top = {"pyvenv.cfg": "home = /usr/bin\n", ".gitignore": "*\n", "bin/activate": "sh", "bin/activate.fish": "fish"}
    write(environment, {"bin/deactivate.csh": "csh"}, 3601)
    write(environment, top, 3600)
    write(environment / PACKAGES, installed | {"six-1.dist-info/RECORD": f"{record}six-1.dist-info/RECORD,,\n"}, 3600)


def cargo_build(target, profile="debug"):
    output = {".cargo-lock": "", ".fingerprint/app-1/bin": "1", "deps/app-1": "code", "app": "code", "app.d": "main.rs"}
    write(target, {"CACHEDIR.TAG": f"{TAG}# Made by cargo.\n", ".rustc_info.json": "{}"}, 3600)
    write(target / profile, output, 3600)


def cmake_build(build):
    top = ("CMakeCache.txt", "Makefile", "CMakeFiles/app.dir/main.o", "app", "_deps/fmt-build/libfmt.a")
    top += ("_deps/fmt-subbuild/CMakeCache.txt", "_deps/fmt-subbuild/fmt-populate-prefix/stamp")
    nested = ("CMakeFiles/core.dir/core.o", "cmake_install.cmake", "libcore.so.1.2")
    write(build, dict.fromkeys((*top, *(f"src/deep/core/{name}" for name in nested)), "built"))


def bazel_output(home, project):
    base = home / ".cache/bazel/_bazel_tester" / hashlib.md5(bytes(project)).hexdigest()
    write(base, {"DO_NOT_BUILD_HERE": str(project), "execroot/main/app": "code" * 10_000})
    (base / "execroot/main").chmod(0o555)
    return base


def poetry_output(home, project):
    pip_install(environment := home / f".cache/pypoetry/virtualenvs/app-{_path_hash(project)}-py3.11")
    return environment


def pipenv_output(home, project):
    pip_install(environment := home / f".local/share/virtualenvs/app-{_path_hash(project / 'Pipfile')}")
    write(environment, {".project": str(project)}, 3600)
    return environment


def hatch_output(home, project):
    folder = home / ".local/share/hatch/env/virtual/app" / _path_hash(project)
    pip_install(folder / "app"), pip_install(folder / "test")
    return folder


def xcode_output(home, project):
    folder = home / f"Library/Developer/Xcode/DerivedData/App-{_path_hash(project)}"
    record = plistlib.dumps({"WorkspacePath": f"{project}/App.xcodeproj"}).decode()
    write(folder, {"info.plist": record, "Build/Products/App": "code"})
    return folder


def _path_hash(path):
    return _digest(str(path))[:8]


def _digest(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
