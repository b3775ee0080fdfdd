"""The JSON that a webhook gets."""

import html
import re

from msgspec import Struct

from uimeta.follow.alerts.options import AlertKind, AlertOptions
from uimeta.follow.alerts.rules import Alert
from uimeta.model.attempt_id import AttemptId
from uimeta.text import duration, printable, shorten
from uimeta.views import links
from uimeta.views.listed_run import ListedRun

_MAX_CAUSE_LENGTH = 1000
# Mattermost and Rocket.Chat take Slack's messages, and notify people for a bare @name.
_MENTION = re.compile(r"(?<!\w)@(?=\w)")
_PAGES = {AlertKind.FAILED: "/diagnosis/", AlertKind.SLOW: "/compare/", AlertKind.COSTLY: "/compare/"}


class AlertMessage(Struct, kw_only=True):
    """An alert for people in `text`, which is all that Slack shows, and for programs in the other fields."""

    text: str
    id: str
    kind: AlertKind
    tenant: str | None
    cause: str | None
    link: str
    value: float | None
    usual: float | None
    unit: str | None
    application: ListedRun
    # These stop Slack from formatting the run's own text, and from fetching the addresses in it.
    mrkdwn: bool = False
    unfurl_links: bool = False
    unfurl_media: bool = False


def alert_message(alert: Alert, run: ListedRun, cause: str | None, options: AlertOptions) -> AlertMessage:
    link = (options.server_url or "") + links.attempt(run.app_id, run.attempt_id) + _PAGES.get(alert.kind, "/overview/")
    link += links.query_string({"tenant": options.tenant})
    ids = str(AttemptId(run.app_id, run.attempt_id))
    lines = [f"{shorten(run.name)} ({shorten(ids)}, by {shorten(run.user)}) {_what_happened(alert, run)}"]
    lines += [f"Cause: {shorten(cause, _MAX_CAUSE_LENGTH)}"] if cause else []
    return AlertMessage(
        text="\n".join([*map(_as_text, lines), link]),
        id=alert.id,
        kind=alert.kind,
        tenant=options.tenant,
        cause=cause,
        link=link,
        value=alert.value,
        usual=alert.usual,
        unit=alert.unit,
        application=run,
    )


def _what_happened(alert: Alert, run: ListedRun) -> str:
    lasted = duration(1000 * run.duration_seconds)
    if alert.value is None or not alert.usual:
        return f"failed after {lasted}." if alert.kind is AlertKind.FAILED else f"went silent after {lasted}."
    times = f"{alert.value / alert.usual:,.1f} times its usual"
    if alert.kind is AlertKind.SLOW:
        return f"took {lasted}, {times} {duration(1000 * alert.usual)}."
    return f"cost {_amount(alert.value)} {alert.unit}, {times} {_amount(alert.usual)}."


def _amount(value: float) -> str:
    return f"{value:,.2f}" if value >= 0.1 else f"{value:.2g}"


def _as_text(line: str) -> str:
    """Returns one line that Slack cannot read as a mention or as a disguised link."""
    return _MENTION.sub("@\N{ZERO WIDTH SPACE}", html.escape(printable(line), quote=False))
