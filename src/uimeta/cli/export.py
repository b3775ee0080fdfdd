"""`uimeta export`."""

import click

from uimeta.cli.options import logs_option, with_settings
from uimeta.settings import Settings
from uimeta.text import printable


@click.command()
@click.argument("app")
@click.option("--to", "target", metavar="DIR", required=True, help="The directory or URL in which to write the log.")
@click.option(
    "--codec",
    type=click.Choice(["zstd", "lz4", "snappy", "lzf", "plain"]),
    default="zstd",
    show_default=True,
    help="How to compress the file.",
)
@logs_option
@with_settings
def export(app: str, target: str, codec: str, settings: Settings) -> None:
    """Write an event log that Spark and other tools open.

    APP is an application's id, ID/ATTEMPT, or the path or URL of its event log. Each attempt becomes one file, made
    from its log or else from its kept events, with secrets masked. No file is overwritten. The exit status is 1 if
    any attempt could not be exported.
    """
    from uimeta.errors import UimetaError
    from uimeta.repository import Repository
    from uimeta.repository.exporting import export_log, logs_to_export, patterns_for
    from uimeta.storage import open_store

    repository, store, failed = Repository(settings), open_store(target, settings.storage_options), False
    for attempt, find_log in logs_to_export(repository, app):
        try:
            exported = export_log(find_log(), attempt, store, codec, patterns_for(repository, attempt))
        except UimetaError as error:
            click.echo(printable(f"cannot export {attempt}: {error}"), err=True)
            failed = True
            continue
        click.echo(printable(exported.url))
        for warning in exported.warnings:
            click.echo(printable(f"warning: {attempt}: {warning}"), err=True)
    if failed:
        raise SystemExit(1)
