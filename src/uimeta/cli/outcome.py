"""`uimeta outcome`."""

import click

from uimeta.cli.options import logs_option, with_settings
from uimeta.settings import Settings
from uimeta.text import printable


@click.command()
@click.argument("app")
@click.option("--failed", is_flag=True, help="The driver failed.")
@click.option("--succeeded", is_flag=True, help="The driver succeeded.")
@click.option("--message", metavar="TEXT", help="Why it failed, such as its exception or its stack trace.")
@logs_option
@with_settings
def outcome(settings: Settings, app: str, failed: bool, succeeded: bool, message: str | None) -> None:
    """Record how a driver really ended, which its event log cannot show.

    APP is an application's id, ID/ATTEMPT, or the path or URL of its event log. An id alone means the last attempt that
    has started by now. The report may come before the log does, and a later report replaces an earlier one.
    """
    from uimeta.repository import Repository
    from uimeta.repository.outcomes import user_report

    if failed == succeeded:
        raise click.UsageError("give either --failed or --succeeded")
    word = "failed" if failed else "succeeded"
    if attempt := Repository(settings).report_outcome(app, user_report(word, message)):
        click.echo(printable(f"{attempt} is now listed as {word}"))
    else:
        click.echo(
            printable(f"{app} has no snapshot in {settings.snapshots} yet; it will be listed as {word} once it has")
        )
