"""What cleanupd keeps in a repo apart from its trash entries, so that it binds every ledger and outlasts a purge.

Paths are relative, so they survive a renamed repo.
"""

from msgspec import Struct


class Notes(Struct, frozen=True, omit_defaults=True):
    held_branches: tuple[str, ...] = ()
    held_folders: tuple[str, ...] = ()  # from the git directory
