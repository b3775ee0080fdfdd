"""`uimeta query`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from uimeta.cli.options import option, with_settings
from uimeta.cli.reports import print_table
from uimeta.settings import Settings
from uimeta.text import shorten

if TYPE_CHECKING:
    import pyarrow as pa

_SHOWN_ROWS = 200
_SHOWN_LENGTH = 120


@click.command()
@click.argument("sql", required=False)
@with_settings
@option("--json", "as_json", is_flag=True, help="Print every row, as a JSON list of objects.")
@click.option(
    "--parquet", type=click.Path(dir_okay=False, path_type=Path), help="Write every row to this Parquet file instead."
)
@click.option("--tables", is_flag=True, help="Describe the tables and their columns.")
def query(settings: Settings, sql: str | None, as_json: bool, parquet: Path | None, tables: bool) -> None:
    """Run SQL over all applications in the snapshots.

    --tables describes the tables. The dialect is DuckDB's. With - as SQL, it is read from standard input.
    """
    from uimeta.fleet.results import json_pieces, write_parquet
    from uimeta.fleet.sql import running
    from uimeta.fleet.tables import reference
    from uimeta.repository import Repository

    if sql is None and not tables:
        raise click.UsageError('give SQL, such as "SELECT * FROM applications"; --tables lists what there is')
    if tables:
        click.echo(reference())
    if sql is not None:
        max_rows = None if parquet or as_json else _SHOWN_ROWS + 1
        text = sys.stdin.read() if sql == "-" else sql
        with running(text, Repository(settings).reader.fleet(), max_rows=max_rows) as result:
            if parquet:
                click.echo(f"Wrote {write_parquet(result, parquet):,} rows to {parquet}", err=True)
            elif as_json:
                for piece in json_pieces(result):
                    click.echo(piece, nl=False)
            else:
                _print(result)


def _print(result: "pa.RecordBatchReader") -> None:
    import pyarrow as pa

    from uimeta.fleet.results import first_rows

    def cell(value: object) -> str:
        text = "NULL" if value is None else str(round(value, 4) if isinstance(value, float) else value)
        return shorten(text, _SHOWN_LENGTH)

    rows, has_more = first_rows(result, _SHOWN_ROWS)
    is_number = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    numeric = [any(test(type_) for test in is_number) for type_ in result.schema.types]
    print_table(result.schema.names, ([cell(value) for value in row] for row in rows), numeric)
    if has_more:
        click.echo(f"These are the first {_SHOWN_ROWS} rows; --json and --parquet give all.", err=True)
