"""Lists what build tools leave in a worktree. A row here says which files in a tool's cache are the tool's own.

An ignored directory that fits a row of `BUILD_DIRECTORIES` is a cache for that reason. The other rows apply only to
what is a cache anyway: by its name in the config, by a CACHEDIR.TAG, or by a pyvenv.cfg.
"""

from typing import Literal

from msgspec import Struct, structs

CACHE_TAG = "CACHEDIR.TAG"
CACHE_TAG_SIGNATURE = "Signature: 8a477f597d28d172789f06886806bc55"


class CacheLayout(Struct, frozen=True):
    """Says how to recognise one tool's cache, and which files in the cache the tool made."""

    names: tuple[str, ...] = ()  # the row applies to a cache with one of these names
    beside: tuple[str, ...] = ()  # if set, a name counts only next to one of these files
    parent: str | None = None  # if set, `names` are globs, and count only in a directory of this name
    marks: tuple[str, ...] = ()  # and to a cache with one of these files at its top
    tag_word: str | None = None  # and to a cache with this word in its CACHEDIR.TAG
    tool_globs: tuple[str, ...] = ("*",)  # globs for what the tool makes at the top. Everything else there stays.
    tagged_globs: tuple[str, ...] = ()  # more of those, if it has a CACHEDIR.TAG. Without, it may predate the tool.
    keep_alongside: tuple[str, ...] = ()  # the tool's files that must stay if anything else does
    target_mark: str = ""  # the file that the tool keeps for each build target, whose name stands for `{}`
    target_outputs: tuple[str, ...] = ()  # the files that it builds for that target
    has_nested_output: bool = False  # a subdirectory that is not in `tool_globs` may hold more of the tool's output
    nested_mark: str = ""  # if set, such output lies at any depth, in the directories that have this in them
    packages: Literal["node", "python", "python-below"] | None = None  # the kind to search for edits


ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_ENVIRONMENT = ("pyvenv.cfg", CACHE_TAG, "bin", "lib", "lib64", "include", "share", "etc", "man", "local")
_ENVIRONMENT_EXTRAS = (".lock", ".project", ".Python", "pip-selfcheck.json", "__pycache__")
_CONDA = ("conda-meta", "ssl", "sbin", "libexec", "compiler_compat", "*-conda*-linux-gnu")
_CARGO_SUFFIXES = ("d", "rlib", "rmeta", "a", "so", "dylib", "dll", "exe", "wasm", "dSYM", "dwp")

CARGO_TARGET = CacheLayout(
    marks=(".rustc_info.json",),
    tag_word="cargo",
    tool_globs=(".rust*.json", ".future-incompat-report.json", "cargo-timings", "flycheck[0-9]*"),
    tagged_globs=("doc", "package"),
    keep_alongside=(CACHE_TAG,),  # Cargo never rewrites the tag, and the next build needs it to count as a cache
    has_nested_output=True,
)
CARGO_PROFILE = CacheLayout(
    marks=(".fingerprint", ".cargo-lock"),
    tool_globs=(".fingerprint", ".cargo-*lock", "deps", "build", "incremental", "examples"),
    target_mark="{}.d",
    target_outputs=("{}", *(f"{{}}.{end}" for end in _CARGO_SUFFIXES)),
)

CMAKE_SUBDIRECTORY = CacheLayout(
    marks=("CMakeFiles",),
    tool_globs=(
        *("CMakeFiles", "Makefile", "build.ninja", ".ninja_*", ".cmake", "compile_commands.json", "*_autogen"),
        *(
            "cmake_install.cmake",
            "CTestTestfile.cmake",
            "DartConfiguration.tcl",
            "CPackConfig.cmake",
            "CPackSourceConfig.cmake",
        ),
    ),
    target_mark="CMakeFiles/{}.dir",
    target_outputs=("{}", "lib{}.a", "lib{}.so", "lib{}.dylib"),
    has_nested_output=True,
    nested_mark="CMakeFiles",
)
CMAKE_BUILD = structs.replace(
    CMAKE_SUBDIRECTORY,
    marks=("CMakeCache.txt",),
    keep_alongside=("CMakeCache.txt", ".gitignore"),  # it has the options that the files beside it were made with
)
CMAKE_DEPENDENCY = CacheLayout(names=("*-src", "*-build", "*-subbuild", "*-tmp"), parent="_deps")
CMAKE_DEPENDENCIES = CacheLayout(
    names=("_deps",), beside=("CMakeFiles", "CMakeCache.txt"), tool_globs=CMAKE_DEPENDENCY.names
)
MAVEN_TARGET = CacheLayout(
    names=("target",),
    beside=("pom.xml",),
    tool_globs=(
        *("classes", "test-classes", "generated-*", "maven-*", "surefire*", "failsafe-reports", "site", "apidocs"),
        *("dependency*", "lib", "antrun", "archive-tmp", ".plxarc", "quarkus*", "kotlin-ic", "node", "protoc-*"),
        *(
            "jacoco*.exec",
            "checkstyle-*",
            "spotbugs*",
            "spotless-index",
            "*-SNAPSHOT",
            "*.[jwe]ar",
            "*.[jw]ar.original",
        ),
    ),
)
GRADLE_BUILD = CacheLayout(
    names=("build",),
    beside=("build.gradle", "build.gradle.kts"),
    tool_globs=(
        *("classes", "resources", "generated*", "intermediates", "outputs", "libs", "distributions", "install", "tmp"),
        *("scripts", "reports", "test-results", "jacoco", "publications", "kotlin*", "ksp*", "js", "spotless*"),
        *(".transforms", "resolvedMainClassName", "extracted-*protos", "native", "quarkus*", "pluginDescriptors"),
    ),
)
SWIFT_BUILD = CacheLayout(
    names=(".build",),
    beside=("Package.swift",),
    tool_globs=(
        *("debug", "release", "apple", "*-apple-*", "*-unknown-*", "*-linux-*", "index-build", "plugins", "prebuilts"),
        *("checkouts", "repositories", "registry", "artifacts", "workspace-state.json", "build.db*", "manifest.db*"),
        *("debug.yaml", "release.yaml", "plugin-tools.yaml", ".lock"),
    ),
)
PNPM_STORE = CacheLayout(names=(".pnpm-store",), tool_globs=("v[0-9]*",))

BUILD_DIRECTORIES = (CARGO_TARGET, CMAKE_BUILD, MAVEN_TARGET, GRADLE_BUILD, SWIFT_BUILD, PNPM_STORE)

# The first row that fits a cache applies. If no row fits, everything in the cache counts as the tool's.
LAYOUTS = (
    CacheLayout(names=("node_modules",), packages="node"),
    CacheLayout(
        marks=("conda-meta",),
        tool_globs=(*_ENVIRONMENT, *_ENVIRONMENT_EXTRAS, *_CONDA),
        keep_alongside=(".gitignore",),
        packages="python",
    ),
    CacheLayout(
        names=(".venv",),
        marks=("pyvenv.cfg",),
        tool_globs=(*_ENVIRONMENT, *_ENVIRONMENT_EXTRAS),
        keep_alongside=(".gitignore",),  # it may be what hides the other files from git
        packages="python",
    ),
    CacheLayout(names=(".tox", ".nox"), packages="python-below"),
    CMAKE_DEPENDENCY,
    *BUILD_DIRECTORIES,
    CARGO_PROFILE,
    CacheLayout(marks=("crates.js",)),  # rustdoc's output, in a target directory with no tag
    CMAKE_SUBDIRECTORY,
    CMAKE_DEPENDENCIES,
)

BYTECODE = ("__pycache__", ".pyc")  # the ends of the caches' names that Python makes again by itself

LARGEST_EDIT = 1 << 20  # bytes. A larger file among installed packages is assumed to come from a tool.

# Each is written near the end of an install, at the top of node_modules.
NODE_INSTALL_MARKS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")

# The globs below are for paths inside the cache, and `*` also matches `/`.
NODE_TOOL_FILES = (*NODE_INSTALL_MARKS, ".pnpm-*", ".pnpm/lock.yaml", ".yarn-*", "*.tsbuildinfo", "*.DS_Store")
ACTIVATE_SCRIPTS = tuple(
    f"bin/activate{end}" for end in ("", ".bat", ".csh", ".fish", ".nu", ".ps1", ".xsh", "_this.py")
)
# The tools that create a Python environment write these files, but no package's RECORD lists them.
PYTHON_TOOL_FILES = (
    *("pyvenv.cfg", CACHE_TAG, ".gitignore", "lib64", *_ENVIRONMENT_EXTRAS),
    *(*ACTIVATE_SCRIPTS, "bin/Activate.ps1", "bin/deactivate.*", "bin/pydoc.bat", "conda-meta/*"),
    *("bin/python", "bin/python[0-9]*", "bin/pypy*", "bin/\N{MATHEMATICAL ITALIC SMALL PI}thon"),
    *("*/_virtualenv.*", "*.virtualenv", "*.dist-info/*", "*.egg-info/*", "*.egg-link", "*/easy-install.pth"),
    *("*.pyc", "*.DS_Store"),
)
# Tools write into these, at any depth among the packages, whenever the project runs.
SCRATCH_DIRECTORIES = frozenset(
    {".cache", ".tmp", ".vite", ".vite-temp", ".vitest", ".prisma", ".astro", ".nitro", ".mf", "__pycache__"}
)

# Ignored files and directories with these names are build output: neither a cache nor ignored work.
USUAL_OUTPUT = (
    *("dist", "build", "coverage", "htmlcov", ".nyc_output", "playwright-report", "test-results", "storybook-static"),
    *(".cache", ".eggs", ".hypothesis", "*.egg-info", ".coverage", ".coverage.*", "coverage.xml", "lcov.info"),
    *("*.log", "*.pid", "*.o", "*.class", "*.tsbuildinfo", ".eslintcache", "next-env.d.ts", CACHE_TAG, ".gitignore"),
)
