"""What build tools leave in a worktree. To teach cleanupd another tool, add a row or a name here."""

from typing import Literal

from msgspec import Struct

CACHE_TAG = "CACHEDIR.TAG"
CACHE_TAG_SIGNATURE = "Signature: 8a477f597d28d172789f06886806bc55"


class CacheLayout(Struct, frozen=True):
    """How to recognise one tool's cache, and what in it is the tool's own."""

    names: tuple[str, ...] = ()  # of the directory
    marks: tuple[str, ...] = ()  # any of these at its top identifies it
    tag_word: str | None = None  # and so does this word in its CACHEDIR.TAG
    makes: tuple[str, ...] = ("*",)  # globs for its own names at its top. All else there stays in place.
    stays_too: tuple[str, ...] = ()  # its own files that must stay if anything else does
    output_suffixes: tuple[str, ...] = ()  # NAME plus one of these is its own, where it has written NAME.d
    nests: bool = False  # a directory that it does not make by name may hold more of its output
    packages: Literal["node", "python", "python-below"] | None = None  # which are searched for edits


ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_ENVIRONMENT = ("pyvenv.cfg", CACHE_TAG, "bin", "lib", "lib64", "include", "share", "etc", "man", "local")
_ENVIRONMENT_EXTRAS = (".lock", ".project", ".Python", "pip-selfcheck.json", "__pycache__")
_CONDA = ("conda-meta", "ssl", "sbin", "libexec", "compiler_compat", "*-conda*-linux-gnu")

CARGO_TARGET = CacheLayout(
    marks=(".rustc_info.json",),
    tag_word="cargo",
    makes=(".rust*.json", ".future-incompat-report.json", "doc", "package", "cargo-timings", "flycheck[0-9]*"),
    stays_too=(CACHE_TAG,),  # Cargo never writes it again, and the next build would be no cache without it
    nests=True,
)
CARGO_PROFILE = CacheLayout(
    marks=(".fingerprint", ".cargo-lock"),
    makes=(".fingerprint", ".cargo-*lock", "deps", "build", "incremental", "examples"),
    output_suffixes=("", ".d", ".rlib", ".rmeta", ".a", ".so", ".dylib", ".dll", ".exe", ".wasm", ".dSYM", ".dwp"),
)

# The first row that fits a cache applies. One that none fits is the tool's as a whole.
LAYOUTS = (
    CacheLayout(names=("node_modules",), packages="node"),
    CacheLayout(
        marks=("conda-meta",),
        makes=(*_ENVIRONMENT, *_ENVIRONMENT_EXTRAS, *_CONDA),
        stays_too=(".gitignore",),
        packages="python",
    ),
    CacheLayout(
        names=(".venv",),
        marks=("pyvenv.cfg",),
        makes=(*_ENVIRONMENT, *_ENVIRONMENT_EXTRAS),
        stays_too=(".gitignore",),  # it may be what hides the other files from git
        packages="python",
    ),
    CacheLayout(names=(".tox", ".nox"), packages="python-below"),
    CARGO_TARGET,
    CARGO_PROFILE,
)

LARGEST_EDIT = 1 << 20  # bytes. A larger file among installed packages is taken for a tool's.

# Each is written near the end of an install, at the top of node_modules.
NODE_INSTALL_MARKS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")

# The globs below are for paths inside the cache, and `*` also matches `/`.
NODE_TOOL_FILES = (*NODE_INSTALL_MARKS, ".pnpm-*", ".pnpm/lock.yaml", ".yarn-*", "*.tsbuildinfo", "*.DS_Store")
ACTIVATE_SCRIPTS = tuple(
    f"bin/activate{end}" for end in ("", ".bat", ".csh", ".fish", ".nu", ".ps1", ".xsh", "_this.py")
)
# What makes an environment writes these, and lists them in no RECORD.
PYTHON_TOOL_FILES = (
    *("pyvenv.cfg", CACHE_TAG, ".gitignore", "lib64", *_ENVIRONMENT_EXTRAS),
    *(*ACTIVATE_SCRIPTS, "bin/Activate.ps1", "bin/deactivate.bat", "bin/pydoc.bat", "conda-meta/*"),
    *("bin/python", "bin/python[0-9]*", "bin/pypy*", "bin/\N{MATHEMATICAL ITALIC SMALL PI}thon"),
    *("*/_virtualenv.*", "*.virtualenv", "*.dist-info/*", "*.egg-info/*", "*.egg-link", "*/easy-install.pth"),
    *("*.pyc", "*.DS_Store"),
)
# Tools write into these, at any depth among the packages, whenever the project runs.
SCRATCH_DIRECTORIES = frozenset(
    {".cache", ".tmp", ".vite", ".vite-temp", ".vitest", ".prisma", ".astro", ".nitro", ".mf", "__pycache__"}
)

# Ignored files and directories with these names are output that is no cache, but no work either.
USUAL_OUTPUT = (
    *("dist", "build", "coverage", "htmlcov", ".nyc_output", "playwright-report", "test-results", "storybook-static"),
    *(".cache", ".eggs", ".hypothesis", "*.egg-info", ".coverage", ".coverage.*", "coverage.xml", "lcov.info"),
    *("*.log", "*.pid", "*.o", "*.class", "*.tsbuildinfo", ".eslintcache", "next-env.d.ts", CACHE_TAG, ".gitignore"),
)
