"""Lists what differs between GitHub, Gitea and GitLab: hosts, tokens, web addresses and refs.

The table is plain data and imports no client, so reading a repo's remotes loads none.
"""

import re
from collections.abc import Mapping

from msgspec import Struct

from cleanupd.config.settings import ForgeName, ForgeSettings


class TokenProgram(Struct, frozen=True):
    """Describes how to get a token from a forge's own command-line tool, where the user may be logged in."""

    name: str
    arguments: tuple[str, ...]  # the host is appended
    set_variables: Mapping[str, str] = {}
    unset_variables: tuple[str, ...] = ()
    has_fallback_token: bool = False  # for a host with no login, it prints a token that is meant for another host


class ForgeKind(Struct, frozen=True, kw_only=True):
    """Describes one kind of forge. The defaults are what most forges do."""

    api_url: str  # the default for the config key, with `{host}` or `{hostname}` to fill in
    public_api_url: str = ""  # replaces `api_url` on the public hosts
    public_hosts: str = ""  # a regex for the hosts that need no [[forge]]
    host_aliases: Mapping[str, str] = {}
    asks_mirrors: bool = True  # whether a public host is asked when origin and upstream are on another forge

    token_scheme: str = "Bearer"
    needs_token: bool = False
    public_token_variables: tuple[str, ...] = ()  # for the public hosts
    private_token_variables: tuple[str, ...] = ()  # for self-hosted servers
    unused_token_variables: tuple[str, ...] = ()  # never read, but hidden from hooks like the others
    host_variables: tuple[str, ...] = ()  # these name the host that the token belongs to
    token_program: TokenProgram | None = None

    has_subgroups: bool = False
    pull_pages: str = "pulls?"  # a regex for the part of a web address between the repo and a PR's number
    issue_pages: str = "issues"  # likewise for an issue
    pull_refs: str = "refs/pull"
    reset_header: str = "x-ratelimit-reset"

    def is_public(self, hostname: str) -> bool:
        return re.fullmatch(self.public_hosts, hostname) is not None

    def default_api_url(self, forge: ForgeSettings) -> str:
        template = self.public_api_url if self.public_api_url and self.is_public(forge.hostname) else self.api_url
        return template.format(host=forge.host, hostname=forge.hostname)


FORGE_KINDS: Mapping[ForgeName, ForgeKind] = {
    "github": ForgeKind(
        api_url="https://{host}/api/graphql",
        public_api_url="https://api.{hostname}/graphql",
        public_hosts=r"github\.com|[a-z0-9-]+\.ghe\.com",
        host_aliases={"ssh.github.com": "github.com", "www.github.com": "github.com"},
        needs_token=True,
        public_token_variables=("GH_TOKEN", "GITHUB_TOKEN"),
        private_token_variables=("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"),
        token_program=TokenProgram("gh", ("auth", "token", "--hostname")),
    ),
    "gitea": ForgeKind(api_url="https://{host}/api/v1", token_scheme="token"),
    "gitlab": ForgeKind(
        api_url="https://{host}/api/graphql",
        public_hosts=r"gitlab\.com",
        host_aliases={"altssh.gitlab.com": "gitlab.com", "www.gitlab.com": "gitlab.com"},
        asks_mirrors=False,  # version 0.1 ignored such mirrors, and a stale token for one would stop all cleaning
        public_token_variables=("GITLAB_TOKEN",),
        unused_token_variables=("GITLAB_ACCESS_TOKEN",),
        host_variables=("GITLAB_HOST", "GITLAB_URI", "GL_HOST"),
        token_program=TokenProgram(
            "glab",
            ("config", "get", "token", "--host"),
            set_variables={"GLAB_CHECK_UPDATE": "false", "GLAB_SEND_TELEMETRY": "false"},
            unset_variables=("GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "OAUTH_TOKEN"),  # glab prints these for any host
            has_fallback_token=True,
        ),
        has_subgroups=True,
        pull_pages="(?:-/)?merge_requests",
        issue_pages="(?:-/)?(?:issues|work_items)",
        pull_refs="refs/merge-requests",
        reset_header="ratelimit-reset",
    ),
}
