"""`uimeta cache`."""

from typing import TYPE_CHECKING

import click

from uimeta.cli.app_argument import with_application
from uimeta.cli.options import json_option
from uimeta.cli.reports import print_json, print_table
from uimeta.text import printable

if TYPE_CHECKING:
    from uimeta.insight.caching.types import CacheAdvice, RankedDataset
    from uimeta.views.application import Application

_SHOWN = 20


@click.command()
@with_application
@json_option
def cache(app: "Application", as_json: bool) -> None:
    """Advise on what to persist, and when to unpersist it.

    APP is an application's id, ID/ATTEMPT, or the path or URL of its event log.
    """
    from uimeta.insight.caching.advisor import advise

    (print_json if as_json else _print)(advise(app))


def _print(advice: "CacheAdvice") -> None:
    from uimeta.text import duration, size

    def cells(dataset: "RankedDataset") -> list[str]:
        shown = "unknown" if dataset.size_bytes is None else f"{size(dataset.size_bytes)} ({dataset.size_basis})"
        numbers = (f"{dataset.weight:,.0f}", f"{dataset.uses:,}", shown, duration(dataset.recompute_ms))
        return [str(dataset.id), *numbers, dataset.storage_level or "not persisted", dataset.name[:70]]

    if advice.datasets:
        titles = ("Id", "Weight", "Uses", "Size", "Recompute", "Storage level", "Dataset")
        print_table(titles, map(cells, advice.datasets[:_SHOWN]), [True] * 5 + [False] * 2)
    else:
        click.echo("It persisted nothing, and computed nothing costly twice.")
    if advice.timeline:
        peak_bytes = max(point.memory_bytes for point in advice.timeline)
        click.echo(f"\nCached data peaked at {size(peak_bytes)} of memory.")
    for finding in advice.findings[:_SHOWN]:
        saving = f" Saves up to {duration(finding.saving_ms)} of task time." if finding.saving_ms else ""
        saving += f" Frees {size(finding.saving_bytes)}." if finding.saving_bytes else ""
        click.secho(f"\n{finding.kind}: dataset {finding.dataset}, {printable(finding.call_site)}", bold=True)
        click.echo(f"  {printable(finding.evidence)} ({finding.basis})\n  {printable(finding.change)}{saving}")
    if not advice.findings:
        click.echo("\nNothing to change.")
    if max(len(advice.datasets), len(advice.findings)) > _SHOWN:
        click.echo(f"\n--json lists all {len(advice.datasets):,} datasets and {len(advice.findings):,} findings.")
    for note in advice.notes:
        click.echo(f"\n{printable(note)}")
