"""Defines an HTTP reply, the ways in which a request can fail, and the field types that all forges share."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

T = TypeVar("T")
Time = Annotated[datetime, Meta(tz=True)]
CommitId = Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}\Z")]
Number = Annotated[int, Meta(gt=0, lt=2**31)]

ENDLESS_LIST = "a list could not be read to its end: it has too many pages, or the server repeats or omits one."


class Failed(Exception):
    """Is raised when a request gets no usable reply."""


class Transient(Failed):
    """Is raised for a failure that a retry may fix."""


class Unreachable(Transient):
    """Is raised when no reply comes at all."""


class TooHeavy(Transient):
    """Is raised when the server cuts a GraphQL request off. Half of the request may get through."""


class Outage(Failed):
    """Is raised when no further request to this host can succeed during this sweep."""


class Reply(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    body: bytes

    def decode(self, kind: type[T]) -> T:
        """Parses the body as JSON of the given type, or raises Failed.

        Unlike `json`, msgspec refuses half a surrogate pair, which could be neither printed nor stored.
        """
        try:
            return msgspec.json.decode(self.body.decode(errors="replace"), type=kind)
        except msgspec.ValidationError as error:
            raise Failed(f"its reply is malformed ({error}).") from None
        except (msgspec.DecodeError, RecursionError):
            raise Failed(f"its reply (HTTP {self.status}) is not JSON. Check api_url, and any proxy.") from None
