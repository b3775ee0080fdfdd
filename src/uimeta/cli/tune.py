"""`uimeta tune`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from uimeta.cli.app_argument import with_application
from uimeta.cli.options import Command, option
from uimeta.cli.reports import print_json, print_table
from uimeta.text import MISSING, duration, printable

if TYPE_CHECKING:
    from uimeta.insight.tuning.result import TuningResult
    from uimeta.repository import Repository
    from uimeta.views.application import Application


def tuning_options(short_names: bool) -> Callable[[Command], Command]:
    """Return the decorator that adds the options of `tune` and of `record --tune`. Both read the same settings."""

    def names(name: str) -> list[str]:
        return [f"--tune-{name}", *[f"--{name}"] * short_names, name.replace("-", "_")]

    options = (
        option(*names("aim"), type=click.Choice(["time", "cost"]), default="time", help="What tuning should save."),
        option(*names("pin"), metavar="SETTING", multiple=True, help="Never change this setting. It may have a *."),
        option(*names("max-memory"), metavar="SIZE", help="The most memory to raise an executor or the driver to."),
        option(*names("max-executors"), type=int, metavar="N", help="The most executors to raise a job to."),
    )

    def add(command: Command) -> Command:
        for add_option in reversed(options):
            add_option(command)
        return command

    return add


@click.command()
@with_application
@tuning_options(short_names=True)
@click.option("--conf", "form", flag_value="conf", help="Print only the --conf flags for spark-submit.")
@click.option("--properties", "form", flag_value="properties", help="Print only a properties file.")
@click.option("--json", "form", flag_value="json", help="Print the report as JSON.")
@click.pass_obj
def tune(
    repository: "Repository",
    app: "Application",
    aim: str,
    pin: tuple[str, ...],
    max_memory: str | None,
    max_executors: int | None,
    form: str | None,
) -> None:
    """Give the settings for the next run of an application's job.

    APP is an application's id, ID/ATTEMPT, or the path or URL of its event log.
    """
    from uimeta.insight.tuning import history
    from uimeta.insight.tuning.request import TuningOptions
    from uimeta.insight.tuning.wording import conf_flags, properties_file

    tuning = history.tune(app, repository.reader, TuningOptions.parse(aim, pin, max_memory, max_executors))
    if form == "json":
        print_json(tuning)
    elif form == "conf":
        click.echo(conf_flags(tuning))
    elif form == "properties":
        click.echo(properties_file(tuning), nl=False)
    else:
        _print(tuning)


def _print(tuning: "TuningResult") -> None:
    from uimeta.insight.tuning.wording import STATUS_LABELS, conf_flags, replaced, sentences

    click.secho(printable(f"{tuning.job}: {tuning.summary}"), bold=True)
    for change in tuning.changes:
        click.secho(f"\n{STATUS_LABELS[change.status]} ({change.kind})", bold=True)
        for key, value in change.settings.items():
            click.echo(printable(f"  {key}={value}, {replaced(change, key)}"))
        for sentence in sentences(change):
            click.echo(f"  {printable(sentence)}")
    if any(run.applied for run in tuning.runs):
        click.echo()
        rows = (
            (
                run.app_id,
                "ended" if run.outcome == "unknown" else run.outcome,
                duration(1000 * run.seconds),
                MISSING if run.saved_seconds is None else duration(1000 * run.saved_seconds),
                MISSING if run.saved_gib_hours is None else f"{run.saved_gib_hours:,.4f}",
                " ".join(f"{key}={value}" for key, value in run.applied.items()) or "nothing",
            )
            for run in tuning.runs
        )
        titles = ("Run", "Outcome", "Time", "Time saved", "GiB-hours saved", "Applied")
        print_table(titles, rows, (False, False, True, True, True, False))
    if tuning.settings:
        click.echo(f"\nAdd these to spark-submit. The note lets the run be judged afterwards.\n{conf_flags(tuning)}")
