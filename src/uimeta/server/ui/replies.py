"""Finished replies, in the form in which they are cached."""

import gzip
import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from uimeta.server.outbox import PIECE_BYTES

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'self'"
)
HEADERS = {"content-security-policy": CONTENT_SECURITY_POLICY, "referrer-policy": "same-origin"}
# What fits into one packet gains nothing from compression.
_MIN_GZIPPED_BYTES = 1400
_GZIP_LEVEL = 2
# For a client without gzip, a longer text is unpacked as it is sent. The last four bytes of gzip hold its length.
_MAX_UNPACKED_BYTES = 4 << 20


def attachment(filename: str) -> dict[str, str]:
    safe = "".join(char if char.isascii() and (char.isalnum() or char in "._-") else "_" for char in filename)
    return {"content-disposition": f'attachment; filename="{safe}"'}


@dataclass(frozen=True)
class Reply:
    content: bytes
    gzipped: bool
    media_type: str
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls, text: str, media_type: str = "text/html", status: int = 200, headers: dict[str, str] | None = None
    ) -> "Reply":
        """Return a reply with this text. For a download, pass `headers=attachment(name)`."""
        content = text.encode(errors="replace")
        gzipped = len(content) >= _MIN_GZIPPED_BYTES
        return cls(
            gzip.compress(content, _GZIP_LEVEL) if gzipped else content, gzipped, media_type, status, headers or {}
        )

    @classmethod
    def of_lines(cls, lines: Iterable[str], media_type: str, headers: dict[str, str]) -> "Reply":
        """Return a reply whose text may be huge, and is never whole in memory."""
        with gzip.open(content := io.BytesIO(), "wt", _GZIP_LEVEL, "utf-8", "replace") as file:
            file.writelines(lines)
        return cls(content.getvalue(), True, media_type, headers=headers)

    def response(self, request: Request) -> Response:
        content, headers = self.content, {**HEADERS, "vary": "Accept-Encoding, X-Forwarded-Context", **self.headers}
        if self.gzipped and "gzip" in request.headers.get("accept-encoding", ""):
            headers["content-encoding"] = "gzip"
        elif self.gzipped and int.from_bytes(content[-4:], "little") > _MAX_UNPACKED_BYTES:
            pieces = iter(partial(gzip.GzipFile(fileobj=io.BytesIO(content)).read, PIECE_BYTES), b"")
            return StreamingResponse(pieces, self.status, headers, self.media_type)
        elif self.gzipped:
            content = gzip.decompress(content)
        return Response(content, self.status, headers, self.media_type)
