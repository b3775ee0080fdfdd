"""Hosts on which tasks fail or crawl while they do well elsewhere. On a single host, executors are compared."""

from collections.abc import Iterator

import numpy as np

from uimeta.columns import Mask
from uimeta.insight.changes import Remedy, propose, turned_on
from uimeta.insight.diagnosis.baseline import TaskBaseline
from uimeta.insight.diagnosis.groups import Groups
from uimeta.insight.diagnosis.outliers import speculation
from uimeta.insight.diagnosis.reporting import Explanation, floor_ms, quoted, stage_finding
from uimeta.insight.diagnosis.result import Finding, FindingKind
from uimeta.insight.diagnosis.rules import RuleContext, RuleResult
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.text import counted
from uimeta.views.settings import EffectiveSettings

_MIN_SLOWDOWN = 2
# Shorter tasks say more about the scheduler than about their host.
_MIN_TYPICAL_MS = 100
_MIN_FAILURE_RATE = 0.2
# Failures in this share of all tasks endanger a run even where they cost no time.
_ALARMING_FAILURES = 0.01
_CHANCE = 0.05


def bad_hosts(context: RuleContext) -> RuleResult:
    if context.run.tasks.all_succeeded and not context.baseline.has_outliers(_MIN_TYPICAL_MS):
        return RuleResult()
    hosts = _Hosts(context.run, context.baseline)
    # A partial log cannot prove a host bad, but the tasks there are still not called stragglers.
    findings = [] if context.run.is_partial else list(hosts.findings())
    return RuleResult(findings, explained_tasks=hosts.blamed if findings else hosts.slow)


class _Hosts:
    def __init__(self, run: RunColumns, baseline: TaskBaseline) -> None:
        self._run, self._baseline, tasks = run, baseline, run.tasks
        self._column = "host" if (tasks["host"] != tasks["host"][:1]).any() else "executor_id"
        self._places = places = Groups(tasks[self._column], len(tasks.table.labels[self._column]))

        self._timed = (
            run.task_is_eligible
            & ~baseline.has_large_input
            & ~run.task_is_cold
            & (baseline.median_ms >= _MIN_TYPICAL_MS)
        )
        self._percent = 100 * baseline.work_ms / np.maximum(baseline.expected_ms, 1)
        # A host may be slow throughout, or only while one stage runs.
        visits = run.by_stage.split(places.ids)
        self.slow = run.task_is_eligible & (self._in_slow(places, min_tasks=2) | self._in_slow(visits, min_tasks=3))

        self._failed = tasks.where("reason", "ExceptionFailure".__eq__)
        self._failing = self._where_failures_gather()
        # A finding here accounts for these tasks.
        self.blamed: Mask = self.slow | (self._failing[places.ids] & self._failed)

    def findings(self) -> Iterator[Finding]:
        run, baseline = self._run, self._baseline
        excess_ms = np.where(
            self._failed,
            run.task_ms,
            np.maximum(baseline.work_ms - baseline.expected_ms, 0) * ~baseline.has_large_input,
        )
        saving_ms = run.stage_saving_ms(excess_ms * self.blamed)
        # The executors of one host share its disks and its setup, so failures alone prove little against one of them.
        alarming = self._column == "host" and (self.blamed & self._failed).sum() >= _ALARMING_FAILURES * len(run.tasks)
        if self.blamed.any() and (alarming or saving_ms.sum() >= floor_ms(run, FindingKind.BAD_HOST)):
            costs_ms = self._places.sum((excess_ms + 1) * self.blamed)
            places = np.argsort(-costs_ms)[: np.count_nonzero(costs_ms)].tolist()
            rows = np.flatnonzero(run.by_stage.sum(self.blamed)).tolist()
            yield stage_finding(
                run, FindingKind.BAD_HOST, rows, saving_ms, lambda _, config: self._explain(places, config)
            )

    def _in_slow(self, groups: Groups, min_tasks: int) -> Mask:
        """Return the tasks of the slow groups. The fewer tasks a group has, the slower they must be."""
        counts, slowdown = groups.sum(self._timed), groups.median(self._percent, self._timed) / 100
        slow: Mask = (counts >= min_tasks) & (slowdown >= _MIN_SLOWDOWN + 4 / np.maximum(counts, 1) ** 2)
        return slow[groups.ids]

    def _where_failures_gather(self) -> Mask:
        run, places = self._run, self._places
        # One bad record fails again and again in one place too, so several different tasks must have failed.
        work = run.by_stage.split(run.tasks["index"])
        different = places.sum(self._failed / np.maximum(work.sum(self._failed), 1)[work.ids]).round()
        failures = places.sum(self._failed)
        successes = places.sum(run.tasks.succeeded & (run.per_task(run.by_stage.sum(self._failed)) > 0))
        tries = failures + successes
        rate = failures / np.maximum(tries, 1)
        rate_elsewhere = (failures.sum() - failures) / np.maximum(tries.sum() - tries, 1)
        # This is roughly the chance that any place would get so many of the failures, if they fell at random.
        share = np.maximum(tries, 1) / max(tries.sum(), 1)
        chance = np.minimum(share * failures.sum() / np.maximum(failures, 1), 1) ** failures * np.count_nonzero(tries)
        stands_out = rate >= np.maximum(_MIN_FAILURE_RATE, 5 * rate_elsewhere)
        # Where a host fails everything at once, it takes nearly all tries, and the successes tell instead.
        chance = np.minimum(chance, np.where(successes == 0, 0.5 ** (successes.sum() - successes), 1))
        failing: Mask = (different >= 2) & stands_out & (chance < _CHANCE)
        return failing

    def _explain(self, places: list[int], settings: EffectiveSettings) -> Explanation:
        tasks, place = self._run.tasks, places[0]
        labels, here = tasks.table.labels, self._places.ids == place
        names = [labels[self._column][other] for other in places]
        host = labels["host"][tasks["host"][np.argmax(here)]]
        subject = f"host {host}" if self._column == "host" else f"executor {names[0]}"
        if self._failing[place]:
            failed = here & self._failed
            error = labels["error"][np.bincount(tasks["error"][failed]).argmax()]
            title = f"Tasks fail on {subject}"
            evidence = (
                f"{failed.sum():,} of its {counted(here.sum(), 'task')} failed, against "
                f"{(~here & self._failed).sum():,} of {(~here).sum():,} elsewhere. "
                f"The commonest error was {quoted(error)}."
            )
            stopgap = propose(settings, turned_on("spark.excludeOnFailure.enabled"), lead="Until then, set ")
        else:
            slow = here & self._timed & self.slow
            title = f"Tasks are slow on {subject}"
            evidence = (
                f"{counted(slow.sum(), 'task')} there typically took {np.median(self._percent[slow]) / 100:.1f} "
                "times as long as others of their stages, with no more data."
            )
            stopgap = speculation(self._run, settings)
        if len(names) > 1:
            others = names[1:6] if self._column == "host" else [f"executor {name}" for name in names[1:6]]
            evidence += f" Also affected: {', '.join(others)}{' and more' if len(names) > 6 else ''}."
        if self._column == "host":
            remedy = Remedy(f"Check the disks, the load and the setup of {subject}, or take it out of the cluster.")
            return Explanation(title, evidence, remedy.then(stopgap), host=host, task_filters=(f"Host={host}",))
        remedy = Remedy(f"All tasks ran on one host, so look in the log of {subject} for what set it apart.")
        return Explanation(title, evidence, remedy.then(stopgap), task_filters=(f"Executor ID={names[0]}",))
