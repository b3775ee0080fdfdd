"""The route by which a scheduler reports how a run ended. It is the only one that writes."""

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from uimeta.auth.identity import Forbidden
from uimeta.auth.tenancy import Tenancy
from uimeta.model.attempt_id import AttemptId
from uimeta.repository.outcomes import BadOutcomeReport, user_report
from uimeta.server.access import off_the_loop
from uimeta.server.api.routing import APPLICATION, ATTEMPT, OWN_API
from uimeta.server.options import ServerOptions

_PATHS = (f"{OWN_API}{APPLICATION}/outcome", f"{OWN_API}{ATTEMPT}/outcome")


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    outcome: str
    message: str | None = None


def outcome_routes(options: ServerOptions, tenancy: Tenancy) -> list[Route]:
    async def outcome(request: Request) -> Response:
        if not options.accept_outcomes:
            raise Forbidden("this server takes no reports; its operator can start it with --accept-outcomes")
        # Its cryptography is slow to import.
        from uimeta.auth.tokens import verify_writer

        # Whatever else admitted the request, such as a cookie or a proxy, is something that a browser sends unasked.
        writer = verify_writer(request.headers.get("authorization", ""), options.auth.token_secrets)
        repository, share = tenancy.writable_by(writer)
        name = AttemptId(request.path_params["app_id"], request.path_params.get("attempt_id"))
        try:
            body = msgspec.json.decode(await request.body(), type=_Body)
            report = user_report(body.outcome, body.message, writer.user, share)
            await off_the_loop(request, lambda: repository.report_outcome(name, report))
        except (msgspec.DecodeError, UnicodeError) as error:
            raise HTTPException(
                400, f'expected JSON such as {{"outcome": "failed", "message": "why"}}: {error}'
            ) from None
        except BadOutcomeReport as error:
            raise HTTPException(400, str(error)) from None
        request.app.state.open_applications.forget()
        # The same whether or not the run is known, since the sender need not be allowed to see it.
        return Response(status_code=202)

    return [Route(path, outcome, methods=["POST"]) for path in _PATHS]
