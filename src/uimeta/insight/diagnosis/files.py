"""Stages that read or write many small files."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

import numpy as np

from uimeta.insight.diagnosis.queries import SampledQuery
from uimeta.insight.diagnosis.reporting import Explanation, removed_shares, stage_findings
from uimeta.insight.diagnosis.result import FindingKind
from uimeta.insight.diagnosis.rules import RuleContext, RuleResult
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.text import counted, size
from uimeta.views.plans import MetricMeaning
from uimeta.views.sampling import sample_weights
from uimeta.views.settings import MIB, EffectiveSettings

_MIN_FILES = 100
_MAX_MEAN_BYTES = 2 * MIB
_TARGET_BYTES = 128 * MIB
# Opening a file can take this long on an object store. That bounds the saving where tasks are slow anyway.
_MAX_FILE_MS = 150
# By Spark's own estimate, opening a file costs as much as reading this much of it.
_OPEN_COST_BYTES = 4 * MIB
_SPLIT_PER_FILE = re.compile(r"(textFile|sequenceFile|objectFile|hadoopFile|newAPIHadoopFile) at ")
_RECORD_PER_FILE = re.compile(r"(wholeTextFiles|binaryFiles) at ")


class _Files(NamedTuple):
    number: int
    size_bytes: int
    written: bool = False
    plan_node: int | None = None

    @property
    def are_small(self) -> bool:
        return self.number >= _MIN_FILES and 0 < self.size_bytes <= _MAX_MEAN_BYTES * self.number


def small_files(context: RuleContext) -> RuleResult:
    run, queries = context.run, context.queries
    found: dict[int, _Files] = {}
    removed_ms, weights = np.zeros(len(run.stages)), np.ones(len(run.stages))
    task_ms = np.maximum(run.stage_task_ms, 1)
    for row, weight, files in (*_of_rdds(run), *_of_queries(run, queries)):
        if files.are_small and files.number >= 4 * run.stage_slots[row] and not context.explained_stages[row]:
            found[row] = max(found.get(row, files), files, key=lambda files: files.number)
            weights[row] = weight
            opening = files.number * _OPEN_COST_BYTES
            removed_ms[row] += min(files.number * _MAX_FILE_MS, task_ms[row] * opening / (opening + files.size_bytes))
    if not found:
        return RuleResult()
    shares = removed_shares(run, removed_ms)
    saving_ms = run.stage_share_ms(run.stage_span_ms * shares)
    # The job that lists the files goes away with them.
    readers = sorted(row for row, files in found.items() if not files.written)
    lists_files = (run.stages["lists_files"] > 0) & (run.stages["num_tasks"] >= _MIN_FILES)
    explained = shares > 0.5
    for row in np.flatnonzero(lists_files[: max(readers, default=0)]).tolist():
        explained[row], reader = True, readers[bisect_right(readers, row)]
        saving_ms[reader] += run.stage_span_ms[row] / weights[reader]

    def explain(row: int, settings: EffectiveSettings) -> Explanation:
        files = found[row]
        enough = counted(ceil(files.size_bytes / _TARGET_BYTES), "file")
        change = f"Compact them into about {enough}, or have the job that writes them write fewer."
        if files.written:
            how = (
                "the REBALANCE hint"
                if settings.is_sql and settings.adapts and settings.version >= (3, 2)
                else "repartition()"
            )
            change = f"Use {how} before writing, on the partition columns if there are any, or on coarser ones."
        return Explanation(
            f"Stage {run.stage_ids[row]} {'writes' if files.written else 'reads'} many small files",
            f"It {'wrote' if files.written else 'read'} {size(files.size_bytes)} as {files.number:,} "
            f"{'files' if files.plan_node is not None else 'files or splits'}, "
            f"{size(files.size_bytes // files.number)} each on average.",
            change,
            plan_node=files.plan_node,
        )

    return RuleResult(stage_findings(run, FindingKind.SMALL_FILES, saving_ms, explain, weights), explained)


def _of_queries(run: RunColumns, queries: list[SampledQuery]) -> Iterator[tuple[int, float, _Files]]:
    for query, operator in ((sampled, step) for sampled in queries for step in sampled.plan):
        written = operator.total(MetricMeaning.FILES_WRITTEN)
        if not (count := written or operator.total(MetricMeaning.FILES_READ)):
            continue
        size_bytes = operator.total(MetricMeaning.BYTES_WRITTEN if written else MetricMeaning.BYTES_READ)
        # The driver reports a write's metrics, but the query's last stage did the writing.
        stage_ids = [stage_id for step in query.plan for stage_id in step.stage_ids] if written else operator.stage_ids
        for row in sorted(run.rows_of(stage_ids))[-1:]:
            size_bytes = int(run.stages["input_bytes"][row]) if size_bytes is None else size_bytes
            yield row, query.weight, _Files(count, size_bytes, bool(written), operator.id)


def _of_rdds(run: RunColumns) -> Iterator[tuple[int, float, _Files]]:
    stages = run.stages
    many = np.maximum(stages["num_tasks"], stages["input_records"]) >= _MIN_FILES
    weights = sample_weights((run.stage_span_ms + 1) * (run.stage_is_complete & many & (stages["input_bytes"] != 0)))
    for row in np.flatnonzero(weights).tolist():
        stage = run.stage(row)
        read = stage.metrics
        lineage = run.app.lineage(stage.id)
        # What is read from a cache counts as input too.
        if any(rdd.storage_level.stores for rdd in lineage):
            continue
        for source in (rdd for rdd in lineage if not rdd.parent_ids):
            if _RECORD_PER_FILE.match(source.callsite):
                yield row, weights[row], _Files(read.input_records, read.input_bytes)
            elif _SPLIT_PER_FILE.match(source.callsite) and stage.num_tasks > 1:
                yield row, weights[row], _Files(source.partitions, read.input_bytes)
