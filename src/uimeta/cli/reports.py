"""How the commands that report on applications print."""

from collections.abc import Iterable, Sequence

import click

from uimeta.text import printable

# 1 is for a report that could not be made, and 2 for wrong usage.
CONDITION_MET = 3


def fail_on_conditions(met: Sequence[str]) -> None:
    """Ends the command with CONDITION_MET if any condition of `--fail-on` was met."""
    if met:
        click.echo(f"Failing on: {', '.join(dict.fromkeys(met))}", err=True)
        raise SystemExit(CONDITION_MET)


def print_json(report: object) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(report)))


def print_table(titles: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[bool]) -> None:
    lines = [[printable(cell) for cell in row] for row in (titles, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for position, line in enumerate(lines):
        cells = zip(line, widths, numeric, strict=True)
        text = "  ".join(cell.rjust(width) if right else cell.ljust(width) for cell, width, right in cells)
        click.secho(text.rstrip(), bold=position == 0 or None)
