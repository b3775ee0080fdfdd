"""Runs whose time goes to the driver: in gaps without any job, or in starting one tiny job after another."""

import numpy as np

from uimeta.columns import Ints
from uimeta.insight.changes import Remedy
from uimeta.insight.diagnosis.groups import Groups
from uimeta.insight.diagnosis.idle_spans import IDLE_TIMEOUT_MS
from uimeta.insight.diagnosis.idleness import dynamic_allocation
from uimeta.insight.diagnosis.reporting import Explanation, floor_ms, hours, seconds, stage_finding
from uimeta.insight.diagnosis.result import Finding, FindingKind
from uimeta.insight.diagnosis.rules import RuleContext, RuleResult
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.insight.diagnosis.sessions import waits_for_work
from uimeta.insight.user_code import runs_in_library
from uimeta.text import duration
from uimeta.views import links
from uimeta.views.settings import MIB, EffectiveSettings

# Starting a session, and planning its first query, take this long on a slow machine.
_START_UP_MS = 30_000
# Any gap may take the first time for planning and committing, and from the second on it counts by itself.
_PLANNING_MS = 500
_LONG_GAP_MS = 5000
# Shorter gaps count once they add up to this much, and to this share of the run.
_MANY_GAPS_MS = 20_000
_MANY_GAPS_SHARE = 0.3
_MIN_GAP_SHARE = 0.15
_MIN_TINY_ACTIONS = 200
_MAX_TINY_ACTION_MS = 1000
_MAX_TINY_ACTION_BYTES = 8 * MIB


def driver_gaps(context: RuleContext) -> RuleResult:
    run = context.run
    if not run.work_index.jobs["submission_ms"].any() or run.app.attempt.start_ms < 0:
        return RuleResult()
    job_ids, starts_ms, ends_ms, avoidable_ms = _gaps(run)
    # The time in which the driver builds too large a broadcast has its own finding.
    for earlier in context.findings:
        if earlier.kind is FindingKind.OVERSIZED_BROADCAST and earlier.execution is not None:
            query = run.work_index.execution(earlier.execution)
            avoidable_ms[(starts_ms >= query.submission_ms) & (ends_ms <= (query.completion_ms or 0))] = 0
    short = avoidable_ms < _LONG_GAP_MS - _PLANNING_MS
    if avoidable_ms[short].sum() < max(_MANY_GAPS_MS, _MANY_GAPS_SHARE * run.duration_ms):
        avoidable_ms[short] = 0
    least_ms = max(floor_ms(run, FindingKind.DRIVER_GAP), _MIN_GAP_SHARE * run.duration_ms)
    if avoidable_ms.sum() < least_ms or waits_for_work(run):
        return RuleResult()
    longest = int(avoidable_ms.argmax())
    # The job before a gap is the last of those that made it begin so late.
    last_to_end = np.flatnonzero(_ends_ms(run, job_ids[:longest]) >= starts_ms[longest])
    before = run.work_index.job(job_ids[last_to_end.max(initial=0)]) if longest else None
    after = run.work_index.job(job_ids[longest]) if longest < len(job_ids) else None
    sides = {"after": before, "before": after}
    where = " and ".join(f"{side} job {job.id} ({job.name})" for side, job in sides.items() if job)
    evidence = f"No job ran for {duration(ends_ms[longest] - starts_ms[longest])} {where}."
    if (count := np.count_nonzero(avoidable_ms)) > 1:
        evidence += f" The saving covers {count:,} gaps."
    middle_ms, queries = (starts_ms[longest] + ends_ms[longest]) / 2, run.work_index.executions
    under_way = (queries["submission_ms"] < middle_ms) & (middle_ms < queries["completion_ms"])
    query_id = next(iter(queries["id"][under_way].tolist()), None)
    change = (
        "Move what the driver does there, such as a loop over collected rows or a wait, into tasks or out of the run."
    )
    if query_id is not None:
        evidence += f" Query {query_id} was under way."
        change = (
            "Inside a query the driver plans, lists files, builds broadcasts and commits output. Shorten a long plan "
            "with a checkpoint, read fewer partitions, or on an object store use a committer that renames nothing."
        )
    elif after is None:
        change = "Stop the session as soon as its last job has ended, before the driver's remaining work."
    remedy = Remedy(change)
    if avoidable_ms[longest] > IDLE_TIMEOUT_MS:
        remedy = remedy.then(dynamic_allocation(run, lead="To release the executors meanwhile, set "))
    job = after or before
    assert job
    finding = Finding(
        kind=FindingKind.DRIVER_GAP,
        saving_seconds=seconds(avoidable_ms.sum()),
        saving_core_hours=hours(run.capacity.cores.area(ends_ms - avoidable_ms, ends_ms).sum()),
        title="The cluster waits for the driver",
        evidence=evidence,
        change=remedy.sentence,
        settings=remedy.settings,
        changes=remedy.changes,
        link=links.job(job.id) if query_id is None else links.execution(query_id),
        execution=query_id,
    )
    return RuleResult([finding])


def _gaps(run: RunColumns) -> tuple[Ints, Ints, Ints, Ints]:
    """Return the jobs in the order of their starts, and the start, end and avoidable part of each gap.

    There is a gap before each job, and one after the last.
    """
    app, jobs = run.app, run.work_index.jobs
    jobs = jobs.take(jobs["submission_ms"] != 0)
    jobs = jobs.take(np.argsort(jobs["submission_ms"], kind="stable"))
    # Until the first executor comes, the wait may be the cluster manager's.
    first_ms = max(app.attempt.start_ms, int(min(run.capacity.added_ms, default=0)))
    starts_ms = np.maximum.accumulate(np.append(first_ms, _ends_ms(run, jobs["id"])))
    ends_ms = np.append(jobs["submission_ms"], app.end_ms if app.attempt.completed else starts_ms[-1])
    allowed_ms = np.full(len(ends_ms), _PLANNING_MS)
    allowed_ms[[0, int(np.argmax(jobs["owner_id"] >= 0))]] = _START_UP_MS
    return jobs["id"], starts_ms, ends_ms, np.maximum(ends_ms - starts_ms - allowed_ms, 0)


def _ends_ms(run: RunColumns, job_ids: Ints) -> Ints:
    jobs = run.work_index.jobs
    ends_ms = jobs["completion_ms"][jobs["id"].searchsorted(job_ids)]
    return np.where(ends_ms, ends_ms, run.app.end_ms)


def tiny_jobs(context: RuleContext) -> RuleResult:
    run = context.run
    if len(run.stages) < _MIN_TINY_ACTIONS or waits_for_work(run):
        return RuleResult()
    actions = Groups.by(run.work_index.actions(run.stages["job_id"]))
    starts_ms = actions.min(run.stage_start_ms, np.ones(len(run.stages), np.bool_))
    lengths_ms = actions.max(run.stage_end_ms) - starts_ms
    # An action's turn lasts until the next one starts. A wait longer than planning takes is a gap instead.
    order, turns_ms = np.argsort(starts_ms), np.zeros(actions.size)
    turns_ms[order] = np.minimum(np.diff(starts_ms[order], append=np.inf), lengths_ms[order] + _PLANNING_MS)
    work_ms = actions.sum(run.by_stage.sum(run.task_ms) / run.stage_slots)
    small = actions.sum(run.by_stage.sum(run.task_read_bytes)) <= _MAX_TINY_ACTION_BYTES
    tiny = small & (lengths_ms <= _MAX_TINY_ACTION_MS) & (work_ms < turns_ms / 2)
    # The last stage of each action speaks for it.
    rows = actions.max(np.arange(len(run.stages))).astype(np.int64)[tiny]
    saving_ms = np.zeros(len(run.stages))
    saving_ms[rows] = (turns_ms - work_ms)[tiny]
    sites = Groups.by(run.stages["site"][rows])
    many = np.bincount(sites.ids) >= _MIN_TINY_ACTIONS
    for site in np.flatnonzero(many):
        # A library's algorithm iterates, and users cannot merge its jobs.
        many[site] = not runs_in_library(run.stage(rows[np.argmax(sites.ids == site)]))
    looped = many[sites.ids]
    if saving_ms[rows[looped]].sum() < max(_MANY_GAPS_MS, _MANY_GAPS_SHARE * run.duration_ms):
        return RuleResult()

    def explain(row: int, settings: EffectiveSettings) -> Explanation:
        own = run.stages["site"][rows] == run.stages["site"][row]
        return Explanation(
            "The driver runs one tiny job after another",
            f"{own.sum():,} actions came from {run.stage(row).name}. Each typically took "
            f"{duration(np.median(turns_ms[tiny][own]))}, of which the slots needed "
            f"{duration(np.median(work_ms[tiny][own]))}.",
            "Replace the loop with one action over all its values, such as a join, a groupBy or a write with "
            "partitionBy. Where the actions must stay apart, submit them from several threads.",
        )

    return RuleResult([stage_finding(run, FindingKind.TINY_JOBS, rows[looped].tolist(), saving_ms, explain)])
