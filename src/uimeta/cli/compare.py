"""`uimeta compare`."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from uimeta.cli.app_argument import with_application
from uimeta.cli.options import json_option
from uimeta.cli.reports import CONDITION_MET, fail_on_conditions, print_json, print_table
from uimeta.model.attempt_id import AttemptId
from uimeta.text import duration, duration_change, printable

if TYPE_CHECKING:
    from uimeta.insight.compare import Comparison
    from uimeta.repository import Repository
    from uimeta.views.application import Application

_SHOWN = 10
_CONDITION = re.compile(
    r"failure|slower(?::(?P<time>[0-9]*\.?[0-9]+)(?P<unit>%|s|))?|costlier:(?P<cost>[0-9]*\.?[0-9]+)%"
)


def _conditions(context: click.Context, _: click.Parameter, values: tuple[str, ...]) -> list[re.Match[str]]:
    conditions = [_CONDITION.fullmatch(part.strip()) for value in values for part in value.split(",")]
    if not all(conditions):
        raise click.BadParameter("expected failure, slower, slower:SECONDS, slower:PERCENT% or costlier:PERCENT%")
    return list(filter(None, conditions))


@click.command()
@with_application
@click.argument("baseline", required=False)
@json_option
# It has a name of its own, since the variable and the file's `fail-on` hold the conditions of `diagnose`.
@click.option(
    "--fail-on",
    "conditions",
    metavar="WHAT",
    multiple=True,
    callback=_conditions,
    help=f"Exit with status {CONDITION_MET} on: `slower`, `slower:SECONDS`, `slower:PERCENT%`, `costlier:PERCENT%` or "
    "`failure`. Repeat it, or separate with commas.",
)
@click.pass_obj
def compare(
    repository: "Repository", app: "Application", baseline: str | None, as_json: bool, conditions: list[re.Match[str]]
) -> None:
    """Say why a run took longer, or less long, than another.

    APP and BASELINE are applications' ids, ID/ATTEMPT, or the paths or URLs of their event logs. Without BASELINE, a
    recent good run of the same job is chosen from the snapshots.
    """
    comparison = repository.compare(app, baseline)
    (print_json if as_json else _print)(comparison)
    other = baseline or str(AttemptId(comparison.baseline.app_id, comparison.baseline.attempt_id))
    met = [rule[0] for rule in conditions if _is_met(rule, comparison, app, lambda: repository.open(other))]
    fail_on_conditions(met)


def _is_met(
    condition: re.Match[str], comparison: "Comparison", app: "Application", open_baseline: Callable[[], "Application"]
) -> bool:
    from uimeta.views.cost import RunCost

    if condition[0] == "failure":
        return comparison.run.outcome == "failed"
    if condition[0] == "slower":
        return comparison.verdict == "slower"
    if condition["cost"]:
        own, usual = RunCost.of(app), RunCost.of(open_baseline())
        factor = 1 + float(condition["cost"]) / 100
        if own.money is not None and usual.money is not None:
            return own.money > factor * usual.money
        return own.core_hours > factor * usual.core_hours or own.memory_gib_hours > factor * usual.memory_gib_hours
    unit_seconds = comparison.baseline.duration_seconds / 100 if condition["unit"] == "%" else 1
    return comparison.difference_seconds > float(condition["time"]) * unit_seconds


def _print(comparison: "Comparison") -> None:
    click.secho(printable(comparison.summary), bold=True)
    for title, run in (("Run     ", comparison.run), ("Baseline", comparison.baseline)):
        ids = AttemptId(run.app_id, run.attempt_id)
        click.echo(printable(f"{title}  {ids}  {run.name[:100]}  {duration(1000 * run.duration_seconds)}"))
    if len(comparison.candidates) > 1:
        click.echo(f"The baseline is the middle one of the job's {len(comparison.candidates)} latest good runs.")
    if reasons := comparison.notable_reasons:
        click.echo()
        rows = [(duration_change(1000 * reason.seconds), reason.title, reason.evidence) for reason in reasons]
        if abs(comparison.other_seconds) >= 0.005:
            rows.append(
                (duration_change(1000 * comparison.other_seconds), "Other", "These are the smaller reasons together.")
            )
        print_table(("Time", "Reason", "Evidence"), rows, (True, False, False))
    if queries := comparison.queries[:_SHOWN]:
        click.echo()
        cells = (
            (
                duration_change(1000 * query.difference_seconds),
                *("-" if number is None else f"{query.kind} {number}" for number in (query.id, query.baseline_id)),
                query.reason or "",
                query.description[:70],
            )
            for query in queries
        )
        print_table(("Time", "Run", "Baseline", "Reason", "Description"), cells, (True, False, False, False, False))
    if settings := comparison.settings[:_SHOWN]:
        click.echo()
        changes = ((setting.name, *(value or "-" for value in setting.shortened(40))) for setting in settings)
        print_table(("Setting", "Run", "Baseline"), changes, (False, False, False))
    if max(len(comparison.queries), len(comparison.settings)) > _SHOWN:
        click.echo("\n--json lists all queries, stages and settings.")
    for caveat in comparison.caveats:
        click.echo(f"\n{printable(caveat)}")
