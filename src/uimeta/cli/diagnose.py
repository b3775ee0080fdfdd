"""`uimeta diagnose`."""

import math
from itertools import chain
from typing import TYPE_CHECKING

import click

from uimeta.cli.app_argument import with_application
from uimeta.cli.options import json_option, option, server_url_option
from uimeta.cli.reports import CONDITION_MET, fail_on_conditions, print_json
from uimeta.model.attempt_id import AttemptId
from uimeta.text import printable

if TYPE_CHECKING:
    from uimeta.insight.diagnosis import Diagnosis
    from uimeta.views.application import Application

_SHOWN_ERRORS = 5


def _conditions(context: click.Context, _: click.Parameter, values: tuple[str, ...]) -> dict[str, float]:
    """Return, for each condition, the least saving in seconds that meets it."""
    if not values:
        return {}
    from uimeta.insight.diagnosis import FindingKind

    known, conditions = ["failure", "any", *FindingKind], dict[str, float]()
    for condition in (part.strip() for value in values for part in value.split(",")):
        name, limited, limit = condition.partition(":")
        if name not in known:
            raise click.BadParameter(f"{name!r} is not one of {', '.join(known)}")
        try:
            seconds = float(limit) if limited else 0
        except ValueError:
            seconds = math.nan
        if not seconds >= 0 or (limited and name == "failure"):
            raise click.BadParameter(f"in {condition!r}, expected a kind of finding, a colon and a number of seconds")
        conditions[name] = min(seconds, conditions.get(name, math.inf))
    return conditions


@click.command()
@with_application
@json_option
@option(
    "--fail-on",
    metavar="WHAT[:SECONDS]",
    multiple=True,
    callback=_conditions,
    help=f"Exit with status {CONDITION_MET} on: `failure`, `any` finding, or a kind of finding such as `skew`. "
    "With SECONDS, only on a finding that saves at least so much. Repeat it, or separate with commas.",
)
@server_url_option
def diagnose(app: "Application", as_json: bool, fail_on: dict[str, float], server_url: str | None) -> None:
    """Say why an application failed, and what would make it faster or cheaper.

    APP is an application's id, ID/ATTEMPT, or the path or URL of its event log.
    """
    from uimeta.insight.diagnosis import ErrorGroup, Finding, TopStage, diagnose
    from uimeta.views import links

    diagnosis = diagnose(app)
    base = server_url + links.attempt(diagnosis.app_id, diagnosis.attempt_id) if server_url else ""
    if as_json:
        for linked in chain[Finding | ErrorGroup | TopStage](
            diagnosis.findings, diagnosis.errors, diagnosis.top_stages
        ):
            linked.link = base + linked.link
        print_json(diagnosis)
    else:
        _print(diagnosis, base)
    met = ["failure"] if "failure" in fail_on and (diagnosis.outcome == "failed" or diagnosis.cause) else []
    for finding in diagnosis.findings:
        if finding.saving_seconds >= min(fail_on.get(finding.kind, math.inf), fail_on.get("any", math.inf)):
            met.append(finding.kind)
    fail_on_conditions(met)


def _print(diagnosis: "Diagnosis", base: str) -> None:
    from uimeta.insight.diagnosis.wording import occurrences, plan_link, savings
    from uimeta.text import duration

    outcome = {"unknown": "ended", "silent": "went silent", "running": "is running"}.get(diagnosis.outcome)
    name = AttemptId(diagnosis.app_id, diagnosis.attempt_id)
    lasted = duration(diagnosis.duration_seconds * 1000)
    _echo(f"{diagnosis.name} ({name}) {outcome or diagnosis.outcome} after {lasted}", bold=True)
    _echo(diagnosis.outcome_evidence)
    if diagnosis.cause:
        _echo("")
        _echo(f"Cause: {diagnosis.cause}", bold=True)
        if diagnosis.errors and (error := diagnosis.errors[0]).message == diagnosis.cause:
            if error.code:
                _echo(str(error.code), "Code:  ")
            _echo(base + error.link, "Page:  ")
    if diagnosis.errors:
        _echo("")
        _echo("Errors", bold=True)
    for error in diagnosis.errors[:_SHOWN_ERRORS]:
        _echo(f"Symptom: {error.message}" if error.symptom else error.message, "  - ")
        _echo(f"{occurrences(error)}. {error.change or ''}", "    ")
    if len(diagnosis.errors) > _SHOWN_ERRORS:
        _echo("--json lists more.", "  ")
    for rank, finding in enumerate(diagnosis.findings, 1):
        _echo("")
        _echo(f"{finding.kind}: {finding.title}", f"{rank}. ", bold=True)
        if saved := " and ".join(" ".join(saving) for saving in savings(finding)):
            _echo(f"about {saved}", "   Saves     ")
        _echo(finding.evidence, "   Evidence  ")
        if finding.code:
            _echo(str(finding.code), "   Code      ")
        _echo(finding.change, "   Change    ")
        _echo(base + finding.link, "   Page      ")
        if plan := plan_link(finding):
            _echo(base + plan, "   Plan      ")
    if not diagnosis.findings:
        _echo("")
        _echo("No findings on speed or cost." + " These stages held the run up most:" * bool(diagnosis.top_stages))
    for top in diagnosis.top_stages:
        _echo("")
        _echo(f"Stage {top.stage}, {duration(1000 * top.seconds)}: {top.name}", "-  ", bold=True)
        _echo(top.evidence, "   Evidence  ")
        if top.code:
            _echo(str(top.code), "   Code      ")
        _echo(base + top.link, "   Page      ")
    for reason in diagnosis.withheld:
        _echo("")
        _echo(reason)


def _echo(text: str, label: str = "", bold: bool = False) -> None:
    import shutil
    import sys
    import textwrap

    text = printable(text).strip()
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, 120) - len(label)
        lines = textwrap.wrap(text, max(width, 20), break_long_words=False, break_on_hyphens=False)
        text = f"\n{' ' * len(label)}".join(lines)
    click.secho(label + text, bold=bold or None)
