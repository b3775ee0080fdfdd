"""The parameters and links of a request for a page."""

import re

from starlette.exceptions import HTTPException
from starlette.requests import Request

from uimeta.model.application import Outcome
from uimeta.server.ui.urls import Urls

_INTEGER = re.compile(r"-?[0-9]{1,18}")


class PageRequest:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.urls = Urls(request)

    def text(self, name: str, default: str | None = None) -> str:
        """Return a parameter. If it is absent and has no default, the request is answered with a 400."""
        if (value := self.request.query_params.get(name) or default) is None:
            raise HTTPException(400, f"This address lacks the parameter {name}.")
        return value

    def typed(self, name: str) -> str:
        """Return what was typed into a field, without the spaces that copying brings along."""
        return self.text(name, "").strip()

    def integer(self, name: str, default: int | None = None) -> int:
        if not _INTEGER.fullmatch(text := self.text(name, None if default is None else str(default))):
            raise HTTPException(400, f"The parameter {name} must be a whole number, not {text[:50]!r}.")
        return int(text)

    def outcome_asked_for(self) -> Outcome | None:
        """Return the outcome to which a list of runs is narrowed, if it is."""
        try:
            return Outcome(text) if (text := self.typed("outcome").lower()) else None
        except ValueError:
            raise HTTPException(400, f"The outcome must be one of {', '.join(Outcome)}.") from None
