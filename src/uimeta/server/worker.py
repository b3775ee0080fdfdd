"""One process that answers requests, under uvicorn."""

import gc
import os
import signal
import socket
from functools import partial
from types import FrameType
from typing import cast

import uvicorn

from uimeta.errors import UimetaError
from uimeta.extras import hide_pandas
from uimeta.heap import release_free_pages, use_one_heap
from uimeta.server.app import create_app
from uimeta.server.operations import Readiness
from uimeta.server.options import ServerOptions
from uimeta.server.protocol import HttpProtocol

_FINISHING_SECONDS = 20
# Load balancers close an idle connection sooner, so none sends a request into one that we are closing.
_KEEP_ALIVE_SECONDS = 75
# uvicorn ticks ten times a second.
_TICKS_PER_RELEASE = 5


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, readiness: Readiness) -> None:
        super().__init__(config)
        self._readiness = readiness
        self._requests_at_release = 0

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_RELEASE == 0 and self.server_state.total_requests != self._requests_at_release:
            self._requests_at_release = self.server_state.total_requests
            release_free_pages()
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Starts the shutdown. Unlike uvicorn's own handler, this leaves the exit status at 0."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = self._readiness.draining = True


def serve(options: ServerOptions, listener: socket.socket, worker: int | None = None) -> None:
    use_one_heap()
    # Arrow's own allocator holds on to some 50 MB more once a large catalog has been loaded.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    hide_pandas()
    app = create_app(options, worker)
    config = uvicorn.Config(
        app,
        http=cast(type[HttpProtocol], partial(HttpProtocol, write_timeout_seconds=options.write_timeout_seconds)),
        ws="none",
        lifespan="on",
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        # A sign-on proxy is known by the address of its connection, which no header may change.
        proxy_headers=False,
        ssl_certfile=options.tls_cert,
        ssl_keyfile=options.tls_key,
        ssl_keyfile_password=options.tls_key_password,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_lame_duck=options.drain_seconds,
        timeout_graceful_shutdown=_FINISHING_SECONDS,
    )
    # What is loaded by now stays for good, and looking through it would make each full collection a long pause.
    gc.freeze()
    # Decoding rows makes objects by the ten thousand and no cycles. By default each 700 would start a collection.
    gc.set_threshold(10_000)
    server = _Server(config, app.state.readiness)
    server.run([listener])
    if not server.started:
        raise UimetaError("the server could not start, for the reason above")
