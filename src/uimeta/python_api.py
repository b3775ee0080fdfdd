"""uimeta from Python: `uimeta.open`, `diagnose`, `compare`, `sizing`, `tune`, `query` and `outcome`."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict, Unpack

from uimeta.errors import UimetaError
from uimeta.fleet.tables import TABLES, DiagnosedAttempt
from uimeta.insight import compare as comparing
from uimeta.insight import diagnosis as diagnosing
from uimeta.insight import sizing as predicting
from uimeta.insight.tuning import history as tuning
from uimeta.insight.tuning.request import TuningOptions
from uimeta.insight.tuning.result import TuningResult
from uimeta.repository import Repository, waiting_for_conversions
from uimeta.repository.outcomes import user_report
from uimeta.settings import Settings, default_snapshots

if TYPE_CHECKING:
    import pyarrow as pa

Location = str | os.PathLike[str]


class Where(TypedDict, total=False):
    """The keyword arguments of every function here. They mean what the command line's options do."""

    snapshots: Location
    logs: Location | Sequence[Location]
    tenant: str
    storage_options: Mapping[str, str]
    redact: Sequence[str]
    index_properties: Sequence[str]
    job_keys: Sequence[str]
    core_hour_price: float
    gib_hour_price: float


class OpenApplication:
    """One attempt as Arrow tables, with the columns that docs/query.md lists. Each is read when it is asked for."""

    def __init__(self, repository: Repository, name: Location) -> None:
        self.app = repository.open(name)
        self._repository = repository
        self._subject = DiagnosedAttempt(self.app)

    def __repr__(self) -> str:
        return f"<uimeta application {self.app.attempt.app_id}: {self.app.attempt.name!r}, {self.app.outcome}>"

    def table(self, name: str, columns: Sequence[str] | None = None) -> "pa.Table":
        # Imported late, since a driver that only reports its outcome may have no pyarrow.
        from uimeta.fleet.arrow import schema_of
        from uimeta.fleet.snapshot_tables import table_of_attempt

        if (table := TABLES.get(name)) is None:
            raise UimetaError(f"there is no table {name!r}; there are {', '.join(TABLES)}")
        known = schema_of(table).names
        names = list(columns or known)
        if unknown := [column for column in names if column not in known]:
            raise UimetaError(f"{name} has no column {unknown[0]!r}; it has {', '.join(known)}")
        return table_of_attempt(table, self._subject, names)

    @property
    def jobs(self) -> "pa.Table":
        return self.table("jobs")

    @property
    def stages(self) -> "pa.Table":
        return self.table("stages")

    @property
    def tasks(self) -> "pa.Table":
        return self.table("tasks")

    @property
    def executors(self) -> "pa.Table":
        return self.table("executors")

    @property
    def queries(self) -> "pa.Table":
        return self.table("queries")

    @property
    def settings(self) -> "pa.Table":
        return self.table("settings")

    @property
    def operators(self) -> "pa.Table":
        return self.table("operators")

    @property
    def datasets(self) -> "pa.Table":
        return self.table("datasets")

    @property
    def findings(self) -> "pa.Table":
        return self.table("findings")


App = Location | OpenApplication


def open(app: App, **where: Unpack[Where]) -> OpenApplication:
    """Opens an attempt. `app` is an id, `id/attempt`, or the path or URL of an event log."""
    return app if isinstance(app, OpenApplication) else OpenApplication(Repository(_settings(where)), app)


def diagnose(app: App, **where: Unpack[Where]) -> diagnosing.Diagnosis:
    """Why it failed, and what would make it faster or cheaper."""
    return diagnosing.diagnose(open(app, **where).app)


def compare(app: App, baseline: App | None = None, **where: Unpack[Where]) -> comparing.Comparison:
    """Why it took longer than the baseline, which by default is a recent good run of the same job."""
    run = open(app, **where)
    return run._repository.compare(run.app, baseline.app if isinstance(baseline, OpenApplication) else baseline)


def sizing(
    app: App, executors: Sequence[int] = (), price: float | None = None, **where: Unpack[Where]
) -> predicting.Sizing:
    """Predict an application's run time and core-hours with other numbers of executors, and their cost at a price."""
    return predicting.sizing(open(app, **where).app, executors, price)


def tune(
    app: App,
    aim: str = "time",
    pins: Sequence[str] = (),
    max_memory: str | None = None,
    max_executors: int | None = None,
    **where: Unpack[Where],
) -> TuningResult:
    """Return the settings for the next run of its job. The arguments mean what the options of `uimeta tune` do."""
    options = TuningOptions.parse(aim, (pins,) if isinstance(pins, str) else tuple(pins), max_memory, max_executors)
    run = open(app, **where)
    return waiting_for_conversions(lambda: tuning.tune(run.app, run._repository.reader, options))


def query(sql: str, **where: Unpack[Where]) -> "pa.Table":
    """Runs DuckDB's SQL over the tables of all applications in the snapshots."""
    # Arrow's datasets take longer to import than most other calls take to run.
    from uimeta.fleet.sql import running

    with running(sql, Repository(_settings(where)).reader.fleet()) as result:
        return result.read_all()


def outcome(app: Location, outcome: str, message: str | None = None, **where: Unpack[Where]) -> None:
    """Records that the driver `failed` or `succeeded`, which its event log cannot show. It may come before the log."""
    Repository(_settings(where)).report_outcome(app, user_report(outcome, message))


def _settings(where: Where) -> Settings:
    if unknown := where.keys() - Where.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    snapshots = where.get("snapshots") or os.environ.get("UIMETA_SNAPSHOTS")
    logs = where.get("logs", os.environ.get("UIMETA_LOGS", "").split())
    return Settings(
        snapshots=os.fspath(snapshots or default_snapshots()),
        logs=tuple(os.fspath(location) for location in ([logs] if isinstance(logs, str | os.PathLike) else logs)),
        tenant=where.get("tenant") or os.environ.get("UIMETA_TENANT") or None,
        storage_options=where.get("storage_options", {}),
        redaction_patterns=tuple(where.get("redact", os.environ.get("UIMETA_REDACT", "").split())),
        indexed_properties=tuple(where.get("index_properties", os.environ.get("UIMETA_INDEX_PROPERTY", "").split())),
        job_keys=tuple(where.get("job_keys", os.environ.get("UIMETA_JOB_KEY", "").split())),
        core_hour_price=where.get("core_hour_price", _price("UIMETA_CORE_HOUR_PRICE")),
        gib_hour_price=where.get("gib_hour_price", _price("UIMETA_GIB_HOUR_PRICE")),
    )


def _price(variable: str) -> float | None:
    try:
        return float(text) if (text := os.environ.get(variable)) else None
    except ValueError:
        raise UimetaError(f"{variable} must be a number, such as 0.05") from None
