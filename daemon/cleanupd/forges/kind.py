"""All that is particular to one kind of forge. The module `cleanupd.forges.NAME` has it as `KIND`."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, get_args

from cleanupd.config.schema import ForgeName, ForgeSettings
from cleanupd.forges import Forge

if TYPE_CHECKING:
    from cleanupd.forges.api import Api


@dataclass(frozen=True, slots=True)
class TokenProgram:
    """The forge's own command line, which may have a login."""

    name: str
    ask: Callable[[str, float], str | None]  # for a host's token, within a timeout


@dataclass(frozen=True, slots=True, kw_only=True)
class ForgeKind:
    connect: Callable[["Api"], Forge]
    usual_api_url: Callable[[ForgeSettings], str]
    public_hosts: str = ""  # a pattern for those that need no [[forge]]
    asks_mirrors: bool = True  # on a public host, when the repo's home is on another forge
    host_aliases: Mapping[str, str] = field(default_factory=dict)

    token_scheme: str = "Bearer"
    needs_token: bool = False
    public_variables: tuple[str, ...] = ()  # that hold a token for the public hosts
    private_variables: tuple[str, ...] = ()  # and for the others
    host_variables: tuple[str, ...] = ()  # that may say that the token is another host's
    other_variables: tuple[str, ...] = ()  # that are not used, but are kept from hooks too
    token_program: TokenProgram | None = None

    has_subgroups: bool = False
    pull_pages: str = "pulls?"  # a pattern for what stands between a repo and a PR's number in a web address
    issue_pages: str = "issues"
    pull_refs: str = "refs/pull"
    reset_header: str = "x-ratelimit-reset"


def kind_named(name: ForgeName) -> ForgeKind:
    kind: ForgeKind = importlib.import_module(f"cleanupd.forges.{name}").KIND
    return kind


def all_kinds() -> Iterator[tuple[ForgeName, ForgeKind]]:
    """Each is loaded only when it is reached."""
    return ((name, kind_named(name)) for name in get_args(ForgeName))
