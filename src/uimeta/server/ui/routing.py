"""Declares pages and their tabs. A handler runs on a thread, and returns a `Reply` or an uncached response."""

from bisect import insort
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import TypeVar

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from uimeta.model.attempt_id import AttemptId
from uimeta.repository import Converting, UnknownApplication
from uimeta.server.access import as_other_tenant, cache_response, off_the_loop, open_attempt, open_attempts, reader_of
from uimeta.server.ui.page import ATTEMPT_TABS, SITE_TABS, AttemptPage, Page, Tab
from uimeta.server.ui.problems import converting_page
from uimeta.server.ui.replies import Reply
from uimeta.server.ui.urls import Urls
from uimeta.views.application import Application

SiteHandler = TypeVar("SiteHandler", bound=Callable[[Page], Reply | Response])
AttemptHandler = TypeVar("AttemptHandler", bound=Callable[[AttemptPage], Reply | Response])

_HISTORY = ("/history/{app_id}", "/history/{app_id}/{attempt_id}")
# Most logs convert within this, and then nobody sees the progress page.
_CONVERSION_WAIT_SECONDS = 1.0


class Pages:
    def __init__(self) -> None:
        self.routes: list[Route] = []

    def tab(self, title: str, path: str, order: int, visible: Callable[[Application], bool] = lambda app: True) -> Tab:
        """Add a tab to every attempt. `visible` runs for each page, so it must use `app.has` and not the store."""
        insort(ATTEMPT_TABS, tab := Tab(title, path, order, visible), key=lambda tab: tab.order)
        return tab

    def site_tab(self, title: str, path: str, order: int) -> Tab:
        insort(SITE_TABS, tab := Tab(title, path, order), key=lambda tab: tab.order)
        return tab

    def site(self, path: str, tab: Tab | None = None, method: str = "GET") -> Callable[[SiteHandler], SiteHandler]:
        """Declare a page that belongs to no application."""

        def register(handler: SiteHandler) -> SiteHandler:
            def respond(request: Request) -> Reply | Response:
                with closing(Page(request, tab)) as page:
                    return handler(page)

            endpoint = _endpoint(respond)
            self.routes.append(Route(path.rstrip("/") or "/", endpoint, methods=[method], name=handler.__name__))
            return handler

        return register

    def attempt(
        self, path: str, tab: Tab | None = None, cached: bool = True
    ) -> Callable[[AttemptHandler], AttemptHandler]:
        """Declare a page, fragment or download below an attempt.

        All viewers share its cached reply, so one that reads anything but the snapshot must set `cached=False`.
        """

        def register(handler: AttemptHandler) -> AttemptHandler:
            def answer(page: AttemptPage) -> Reply | Response:
                request = page.request
                if request.headers.get("if-none-match") == f'"{page.version}"':
                    return Response(status_code=304)
                with closing(page):
                    reply = handler(page)
                if cached and isinstance(reply, Reply):
                    cache_response(request, page.app)
                return reply

            def respond(request: Request) -> Reply | Response:
                app = _attempt_meant(request)
                if app.attempt.attempt_id != request.path_params.get("attempt_id"):
                    return _redirect(request, app, path)
                return reader_of(request).ask(app, lambda app: answer(AttemptPage(request, tab, app)))

            endpoint = _endpoint(respond)
            self.routes += [Route(base + path.rstrip("/"), endpoint, name=handler.__name__) for base in _HISTORY]
            return handler

        return register


def redirect_routes() -> list[Route]:
    endpoint = _endpoint(lambda request: _redirect(request, _attempt_meant(request), "/jobs/"))
    return [Route(path, endpoint) for path in _HISTORY]


def _endpoint(respond: Callable[[Request], Reply | Response]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            reply = await off_the_loop(request, lambda: _in_any_tenant(request, respond), _CONVERSION_WAIT_SECONDS)
        except Converting as converting:
            reply = converting_page(request, converting)
        return reply.response(request) if isinstance(reply, Reply) else reply

    return endpoint


def _in_any_tenant(request: Request, respond: Callable[[Request], Reply | Response]) -> Reply | Response:
    """Return the reply, or a redirect if the attempt in the URL is in another of the user's tenants."""
    try:
        return respond(request)
    except UnknownApplication as unknown:
        is_in_url = unknown.app_id == request.path_params.get("app_id")
        if not is_in_url or not (other := as_other_tenant(request, AttemptId(unknown.app_id, unknown.attempt_id))):
            raise
        return RedirectResponse(Urls(request).here({"tenant": other.tenant or ""}), 302)


def _attempt_meant(request: Request) -> Application:
    """Return the attempt that the URL names, or else the latest. Attempt 1 also names one that has no id."""
    app_id, attempt_id = request.path_params["app_id"], request.path_params.get("attempt_id")
    try:
        return open_attempt(request, app_id, attempt_id)
    except UnknownApplication:
        if attempt_id not in (None, "1"):
            raise
        latest = open_attempts(request, app_id)[0]
        if attempt_id and latest.attempt.attempt_id:
            raise
        return latest


def _redirect(request: Request, app: Application, path: str) -> Response:
    url = Urls(request).application(app.attempt.app_id, app.attempt.attempt_id, path)
    query = request.scope["query_string"].decode("latin-1")
    return RedirectResponse(f"{url}?{query}" if query else url, 302)
