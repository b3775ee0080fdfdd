"""The options that say where alerts go, and about what."""

import os
import re
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
from click.core import ParameterSource

from uimeta.cli.config import configured_tenants
from uimeta.cli.options import option
from uimeta.follow.alerts.options import DEFAULT_KINDS, AlertKind, AlertOptions
from uimeta.settings import Settings, Tenant

_INDIRECT = ("env:", "file:")


def with_alerts(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, which arrive as `alerts`, with an item for each webhook. It goes below `with_settings`."""

    @option(
        "--alert-webhook",
        metavar="env:NAME|file:PATH",
        help="Where the URL for alerts is. UIMETA_ALERT_WEBHOOK and --config may give the URL itself.",
    )
    @option(
        "--alert-on",
        metavar="KINDS",
        multiple=True,
        show_default=",".join(DEFAULT_KINDS),
        help=f"What to send alerts for, separated by commas: {', '.join(AlertKind)}.",
    )
    @option(
        "--alert-cause/--no-alert-cause", default=None, show_default="without ACLs", help="Put the cause in alerts."
    )
    @option(
        "--alert-ratio",
        type=float,
        default=AlertOptions.ratio,
        help="How many times the usual time or cost raises an alert.",
    )
    @option(
        "--alert-min-seconds",
        type=click.IntRange(0),
        default=AlertOptions.min_seconds,
        help="How many seconds of the run the excess must be worth.",
    )
    @wraps(command)
    def run(
        alert_webhook: str | None,
        alert_on: tuple[str, ...],
        alert_cause: bool | None,
        alert_ratio: float,
        alert_min_seconds: int,
        **parameters: Any,
    ) -> None:
        if not 1 < alert_ratio < 1e6:
            raise click.UsageError("--alert-ratio must be a number above 1, such as 2")
        kinds = _kinds(alert_on, "--alert-on") or DEFAULT_KINDS
        shows_cause = False if alert_cause is None and parameters["acls"] else alert_cause
        receivers = _receivers(parameters["settings"], alert_webhook)
        alerts = tuple(
            AlertOptions(
                url=_url(webhook, f"the alert webhook{f' of {tenant.name}' if tenant.name else ''}"),
                tenant=tenant.name or None,
                share=tenant.share,
                kinds=_kinds(tenant.alert_on, f"alert-on of {tenant.name}") or kinds,
                shows_cause=shows_cause if tenant.alert_cause is None else tenant.alert_cause,
                ratio=alert_ratio,
                min_seconds=alert_min_seconds,
                server_url=parameters["server_url"],
            )
            # A server that does not follow sends nothing, and need not be given the secrets.
            for tenant, webhook in (receivers if parameters.get("follow", True) else ())
        )
        command(alerts=alerts, **parameters)

    return run


def _receivers(settings: Settings, common: str | None) -> list[tuple[Tenant, str]]:
    """Returns each webhook with its tenant. The common runs have a tenant without a name."""
    context = click.get_current_context()
    tenants = configured_tenants(context)
    is_typed = context.get_parameter_source("alert_webhook") is ParameterSource.COMMANDLINE
    if is_typed and not (common or "").startswith(_INDIRECT):
        raise click.UsageError(
            "a webhook's URL is a secret, and any user of a machine can read a command line; "
            "set UIMETA_ALERT_WEBHOOK, or give --alert-webhook env:NAME or file:PATH"
        )
    if settings.tenant is None:
        # Unlike a server, `uimeta follow` leaves a tenant with a prefix of its own to a follower of its own.
        served = [tenant for tenant in tenants.values() if tenant.share or context.command.name == "serve"]
        pairs = [(Tenant(name=""), common), *((tenant, tenant.alert_webhook) for tenant in served)]
    else:
        # Like the common logs, the common webhook is never a tenant's.
        tenant = tenants.get(settings.tenant) or Tenant(name=settings.tenant)
        pairs = [(tenant, common if is_typed or not tenants else tenant.alert_webhook)]
    return [(tenant, webhook) for tenant, webhook in pairs if webhook is not None]


def _kinds(values: Sequence[str], where: str) -> tuple[AlertKind, ...]:
    try:
        return tuple(dict.fromkeys(AlertKind(name.strip()) for value in values for name in value.split(",")))
    except ValueError:
        raise click.UsageError(f"{where} may name only {', '.join(AlertKind)}") from None


def _url(given: str, what: str) -> str:
    """Returns the URL that a setting gives or points to. No error repeats it."""
    url, name = given, given.partition(":")[2]
    if given.startswith(_INDIRECT) and "://" in name:
        raise click.UsageError(f"{what} must have the name of a variable after env:, or a path after file:")
    if given.startswith("env:") and not (url := os.environ.get(name, "")):
        raise click.UsageError(f"{what} is to come from the variable {name}, which is not set")
    if given.startswith("file:"):
        try:
            url = Path(name).expanduser().read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise click.UsageError(f"cannot read {what} from {name}: {error.strerror}") from None
    try:
        parts = urlsplit(url := url.strip())
        if re.fullmatch("[!-~]+", url) and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise click.UsageError(f"{what} must be one URL with http:// or https://, a host, and no spaces")
