"""What a request can end in, and the types that the replies of all forges share."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

T = TypeVar("T")
Time = Annotated[datetime, Meta(tz=True)]
CommitId = Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}\Z")]
Number = Annotated[int, Meta(gt=0, lt=2**31)]


class Failed(Exception):
    """This request got no usable reply."""


class Transient(Failed):
    """Asking again may help."""


class Unreachable(Transient):
    """No reply came at all."""


class Outage(Failed):
    """No request to this host will help during this sweep."""


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes

    def decode(self, kind: type[T]) -> T:
        """Unlike `json`, msgspec refuses half a surrogate pair, which could be neither printed nor stored."""
        try:
            return msgspec.json.decode(self.body.decode(errors="replace"), type=kind)
        except msgspec.ValidationError as error:
            raise Failed(f"its reply is malformed ({error}).") from None
        except (msgspec.DecodeError, RecursionError):
            raise Failed(f"its reply (HTTP {self.status}) is not JSON. Check api_url, and any proxy.") from None
