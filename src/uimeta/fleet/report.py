"""The report on a period: what its runs cost, and its most wasteful jobs, regressions, recurring errors and hosts."""

from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct

from uimeta.columns import Ints, Mask
from uimeta.fleet.arrow import encoded
from uimeta.fleet.reader import Fleet
from uimeta.fleet.run_table import outcomes_now
from uimeta.fleet.runs import FleetRuns, best_of_each
from uimeta.fleet.scope import DEFAULT_DAYS, USUAL_SINCE_MS, FleetScope
from uimeta.insight.compare.history import GOOD_OUTCOMES, RECENT_RUNS
from uimeta.model.job_identity import JobIdentity

MAX_ROWS = 100
# A report may spend this long on making rows that the fleet's files lack.
REPORT_TIMEOUT_S = 5
# A regression is this much longer than usual, as a factor and in all.
_SLOWER_FACTOR, _SLOWER_MS = 1.3, 3000
MIN_EARLIER_RUNS = 2
# A host stands out when this many attempts saw its tasks fail, at this multiple of the other hosts' rate.
_MIN_FAILING_ATTEMPTS, _FAILURE_FACTOR = 3, 5


class Example(Struct, kw_only=True):
    """A row of the report, which names an attempt that shows it."""

    app_id: str
    attempt_id: str | None


class WastefulJob(Example, kw_only=True):
    job: str
    user: str
    runs: int
    core_hours: float
    saving_core_hours: float
    # This kind of finding would save most.
    kind: str


class Regression(Example, kw_only=True):
    job: str
    user: str
    start_ms: int
    seconds: float
    usual_seconds: float


class RecurringError(Example, kw_only=True):
    message: str
    attempts: int
    failed_attempts: int
    jobs: int
    last_ms: int


class BadHost(Example, kw_only=True):
    """A host that stands out. The counts are over the attempts on several hosts in which a task failed."""

    host: str
    blamed_attempts: int
    attempts: int
    tasks: int
    failed_tasks: int


class PeriodTotals(Struct, kw_only=True):
    """The sums over the runs of a period."""

    from_ms: int
    to_ms: int
    attempts: int
    failed_attempts: int
    core_hours: float
    memory_gib_hours: float
    # This is money, or None where no price is configured.
    cost: float | None
    saving_core_hours: float
    saving_gib_hours: float


class FleetReport(PeriodTotals, kw_only=True):
    currency: str | None
    # That period has the same length, and ends where this one begins.
    previous: PeriodTotals
    # The stored rows of so many attempts are missing, so their findings, errors and hosts may not be counted.
    uncounted: int
    group_by: str
    # These are the costliest groups, and the number of all.
    groups: list[dict[str, Any]]
    group_count: int
    days: list[dict[str, Any]]
    wasteful_jobs: list[WastefulJob]
    regressions: list[Regression]
    recurring_errors: list[RecurringError]
    bad_hosts: list[BadHost]


def fleet_report(fleet: Fleet, days: int = DEFAULT_DAYS) -> FleetReport:
    """Return the report on all runs of the days up to the latest start."""
    runs = FleetRuns(fleet, FleetScope(days=days), USUAL_SINCE_MS)
    return report_on(runs, runs.by_group(runs.scope.group_by))


def report_on(runs: FleetRuns, groups: pa.Table, max_groups: int = MAX_ROWS) -> FleetReport:
    settings = runs.fleet.settings
    return FleetReport(
        **_totals(runs, runs.in_period, runs.from_ms, runs.to_ms),
        currency=settings.currency if settings.has_prices else None,
        previous=previous_totals(runs),
        uncounted=runs.uncounted,
        group_by=runs.scope.group_by,
        groups=as_json_rows(runs, groups.slice(0, max_groups)),
        group_count=len(groups),
        days=as_json_rows(runs, runs.by_day()),
        wasteful_jobs=_wasteful_jobs(runs),
        regressions=_regressions(runs),
        recurring_errors=recurring_errors(runs),
        bad_hosts=_bad_hosts(runs),
    )


def totals_of(runs: FleetRuns, places: Ints) -> PeriodTotals:
    """Return the sums over some of the period's runs."""
    return PeriodTotals(**_totals(runs, places, runs.from_ms, runs.to_ms))


def previous_totals(runs: FleetRuns) -> PeriodTotals:
    return PeriodTotals(**_totals(runs, runs.before, 2 * runs.from_ms - runs.to_ms - 1, runs.from_ms - 1))


def as_json_rows(runs: FleetRuns, table: pa.Table) -> list[dict[str, Any]]:
    """Return a table's rows. Without prices its costs are core-hours, which only rank, so they become None."""
    unpriced = [] if runs.fleet.settings.has_prices else [name for name in table.column_names if name.endswith("cost")]
    return [row | dict.fromkeys(unpriced) for row in table.to_pylist()]


def is_much_slower(duration_ms: Any, usual_ms: Any) -> Any:
    return duration_ms > np.maximum(_SLOWER_FACTOR * usual_ms, usual_ms + _SLOWER_MS)


def are_good(runs: FleetRuns) -> Mask:
    """Return which runs ended without a failure and have all their events, so that their durations can be compared."""
    good: Mask = np.logical_or.reduce([outcomes_now(runs.table, outcome) for outcome in GOOD_OUTCOMES])
    return good & ~np.asarray(runs.numbers("partial"), np.bool_)


def _totals(runs: FleetRuns, places: Ints, from_ms: int, to_ms: int) -> dict[str, Any]:
    [sums] = as_json_rows(runs, pa.table(runs.sums(places, np.zeros(len(places), np.int64), 1)))
    counts = {"attempts": sums.pop("runs"), "failed_attempts": sums.pop("failed_runs")}
    return {"from_ms": from_ms, "to_ms": to_ms} | counts | sums


def _jobs_of(runs: FleetRuns, places: Ints) -> tuple[Ints, int]:
    """Return a number for the job of each run, and how many jobs there are."""
    jobs, distinct = encoded(pa.array(runs.numbers("job_hash")[places]))
    return jobs, len(distinct)


def _wasteful_jobs(runs: FleetRuns) -> list[WastefulJob]:
    jobs, count = _jobs_of(runs, runs.in_period)
    savings = runs.numbers("saving_core_hours")[runs.in_period]
    job_savings = np.bincount(jobs, savings, count)
    top = np.argsort(-job_savings, kind="stable")[: min(MAX_ROWS, np.count_nonzero(job_savings))]
    ranks = np.full(count, -1)
    ranks[top] = np.arange(len(top))
    places, ranks = runs.in_period[ranks[jobs] >= 0], ranks[jobs][ranks[jobs] >= 0]
    sums = runs.sums(places, ranks, len(top))

    owners, findings = runs.listed("findings", places, "kind", "saving_core_hours")
    kinds, labels = encoded(findings["kind"])
    by_kind = np.zeros((len(top), len(labels)))
    np.add.at(by_kind, (ranks[places.searchsorted(owners)], kinds), findings["saving_core_hours"].to_numpy())
    examples = places[best_of_each(ranks, runs.numbers("saving_core_hours")[places])]
    return [
        WastefulJob(
            **row,
            runs=int(sums["runs"][rank]),
            core_hours=float(sums["core_hours"][rank]),
            saving_core_hours=float(sums["saving_core_hours"][rank]),
            kind=labels[int(by_kind[rank].argmax())].as_py(),
        )
        for rank, row in enumerate(runs.rows(examples, "job", "user"))
    ]


def _regressions(runs: FleetRuns) -> list[Regression]:
    """Return the jobs whose latest good run took much longer than the good runs before it."""
    good = runs.selected[are_good(runs)[runs.selected]]
    good = good[np.argsort(runs.starts_ms[good], kind="stable")]
    jobs, _ = _jobs_of(runs, good)
    order = np.argsort(jobs, kind="stable")
    good, jobs, durations_ms = good[order], jobs[order], runs.numbers("duration_ms")[good[order]]
    latest = np.flatnonzero(np.diff(jobs, append=-1))
    earlier = latest[:, None] - np.arange(1, RECENT_RUNS + 1)
    is_own = (earlier >= 0) & (jobs[earlier.clip(0)] == jobs[latest, None])
    eligible = (is_own.sum(axis=1) >= MIN_EARLIER_RUNS) & (runs.starts_ms[good[latest]] >= runs.from_ms)
    if not eligible.any():
        return []
    latest = latest[eligible]
    usual_ms = np.nanmedian(np.where(is_own, durations_ms[earlier.clip(0)], np.nan)[eligible], axis=1)
    slower = np.flatnonzero(is_much_slower(durations_ms[latest], usual_ms))
    slower = slower[np.argsort((usual_ms - durations_ms[latest])[slower], kind="stable")]
    rows = runs.rows(good[latest[slower]], "job", "user", "start_ms", "duration_ms")
    return [
        Regression(seconds=row.pop("duration_ms") / 1000, usual_seconds=usual / 1000, **row)
        for row, usual in zip(rows, usual_ms[slower].tolist(), strict=True)
        # The runs of a shell have no usual duration.
        if not JobIdentity(row["user"], row["job"]).is_ambiguous
    ][:MAX_ROWS]


def recurring_errors(runs: FleetRuns, min_attempts: int = 2) -> list[RecurringError]:
    owners, errors = runs.listed("errors", runs.in_period, "pattern", "message")
    patterns, distinct = encoded(errors["pattern"])
    _, firsts = np.unique(patterns * len(runs.table) + owners, return_index=True)
    owners, patterns, count = owners[firsts], patterns[firsts], len(distinct)
    attempts, failed = np.bincount(patterns, minlength=count), np.bincount(patterns, runs.failed[owners], count)
    jobs, job_count = _jobs_of(runs, owners)
    job_counts = np.bincount(np.unique(patterns * job_count + jobs) // max(job_count, 1), minlength=count)
    top = np.lexsort((-attempts, -failed))
    top = top[attempts[top] >= min_attempts][:MAX_ROWS]
    latest = best_of_each(patterns, runs.starts_ms[owners])[top]
    messages = errors["message"].take(firsts[latest]).to_pylist()
    return [
        RecurringError(
            last_ms=row.pop("start_ms"),
            **row,
            message=message or "",
            attempts=int(attempts[pattern]),
            failed_attempts=int(failed[pattern]),
            jobs=int(job_counts[pattern]),
        )
        for pattern, message, row in zip(top, messages, runs.rows(owners[latest], "start_ms"), strict=True)
    ]


def _bad_hosts(runs: FleetRuns) -> list[BadHost]:
    """Return the hosts that diagnosis blamed, or whose tasks keep failing far more often than the other hosts' do."""
    owners, rows = runs.listed("hosts", runs.in_period, "host", "tasks", "failed_tasks", "blamed")
    hosts, names = encoded(rows["host"])
    own_failed, own_blamed = rows["failed_tasks"].to_numpy(), rows["blamed"].to_numpy()
    attempts, tasks, failed, blamed, failing = (
        np.bincount(hosts, weights, len(names))
        for weights in (None, rows["tasks"].to_numpy(), own_failed, own_blamed, own_failed > 0)
    )
    fails_more = failed * (tasks.sum() - tasks) > _FAILURE_FACTOR * (failed.sum() - failed) * tasks
    top = np.lexsort((-failed, -blamed))
    top = top[((blamed > 0) | (fails_more & (failing >= _MIN_FAILING_ATTEMPTS)))[top]][:MAX_ROWS]
    own = np.flatnonzero(np.isin(hosts, top))
    worst = own[best_of_each(hosts[own], own_blamed[own] * 2.0**53 + own_failed[own])][np.sort(top).searchsorted(top)]
    return [
        BadHost(
            **row,
            host=names[int(host)].as_py(),
            blamed_attempts=int(blamed[host]),
            attempts=int(attempts[host]),
            tasks=int(tasks[host]),
            failed_tasks=int(failed[host]),
        )
        for host, row in zip(top, runs.rows(owners[worst]), strict=True)
    ]
