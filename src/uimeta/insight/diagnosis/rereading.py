"""Data that is read more than once: to infer its schema, or by several stages."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from uimeta.columns import Mask
from uimeta.insight.diagnosis.plan_faults import quote, source_name
from uimeta.insight.diagnosis.reporting import Explanation, floor_ms, stage_finding, stage_findings
from uimeta.insight.diagnosis.result import Finding, FindingKind
from uimeta.insight.diagnosis.rules import RuleContext, RuleResult
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.model.streaming import QUERY_RUNS
from uimeta.text import counted, duration, listed, size
from uimeta.views.plans import MetricMeaning, OperatorRole, operators
from uimeta.views.sampling import sample_weights
from uimeta.views.settings import GIB, EffectiveSettings

# A reader of text runs no job that reads data, except to find a schema.
_READER = re.compile(r"org\.apache\.spark\.sql\.[\w.]*Data(?:Frame|Stream)Reader\.(csv|json|xml|load)\(")
_RAW_TEXT = re.compile(r"Scan text|BinaryFileRDD|HadoopRDD|(?:Csv|Json|XML)File: ", re.IGNORECASE)
_SCAN_SCOPE = re.compile(r'"name":"(?:File)?Scan (csv|json|xml|avro)\b')
# Each read of these parses or fetches every row. A columnar file gives a few columns faster than a cache would.
_ROW_FORMATS = ("csv", "json", "xml", "avro", "jdbc")
# A columnar read is worth saving only if it is large, and its tasks mostly wait for storage.
_LARGE_READ_BYTES, _MAX_CPU_SHARE = GIB, 0.5
# Parsing is slower than this on no machine. It bounds the saving where a stage does much else.
_SLOWEST_PARSE_BYTES_PER_MS = 10_000
# Filling and reading a cache takes about this share of one read.
_CACHE_SHARE = 0.5
# Tasks read a little beyond their splits, and readers differ in how much.
_SAME_SIZE = 0.01
_MAX_NAMED_STAGES = 5


class _Read(NamedTuple):
    """One pass over all of a source. A stage with a union may make several."""

    row: int
    # It is None outside a query, where the log does not say what is read.
    name: str | None
    format: str
    size_bytes: int
    plan_node: int | None = None


def schema_inference(context: RuleContext) -> RuleResult:
    run = context.run
    infers = np.zeros(len(run.stages), np.bool_)
    candidates = _reads_input(run) & (run.stages["shuffle_write_records"] == 0) & ~context.upkeep_stages
    weights = sample_weights(run.stage_span_ms * candidates)
    infers[[row for row in np.flatnonzero(weights).tolist() if _infers_schema(run, row)]] = True
    if not infers.any():
        return RuleResult()

    def explain(row: int, settings: EffectiveSettings) -> Explanation:
        metrics = run.stage(row).metrics
        return Explanation(
            f"Stage {run.stage_ids[row]} reads data only to infer its schema",
            f"The reader went through {metrics.input_records:,} records ({size(metrics.input_bytes)}) of "
            f"{_inferred_source(run, row) or 'its input'} for {duration(run.stage_span_ms[row])} before it returned.",
            "Give the reader the schema, with schema(). You can print it once with printSchema().",
        )

    saving_ms = run.stage_share_ms(run.stage_span_ms * infers)
    findings = stage_findings(run, FindingKind.SCHEMA_INFERENCE, saving_ms, explain, weights)
    return RuleResult(findings, infers & bool(findings))


def repeated_scans(context: RuleContext) -> RuleResult:
    """Find sources that are read in full several times. A stream is left out, as it reads new data under one name."""
    if context.run.app.has(QUERY_RUNS):
        return RuleResult()
    by_source: defaultdict[Hashable, list[_Read]] = defaultdict(list)
    for source, read in (*_reads_in_queries(context), *_reads_outside_queries(context.run)):
        if not context.explained_stages[read.row]:
            by_source[source].append(read)
    findings = (
        _repeated_scan(context, sorted(reads, key=lambda read: read.row))
        for reads in by_source.values()
        if len(reads) > 1
    )
    return RuleResult(list(filter(None, findings)))


def _repeated_scan(context: RuleContext, reads: list[_Read]) -> Finding | None:
    run, first, rows = context.run, reads[0], [read.row for read in reads]
    inference = _inference_before(context, first)
    # The stages do other work too, so the quickest pass is the closest bound on what reading costs.
    passes = inference + rows
    read_ms = (run.stage_task_ms[passes] / np.bincount(passes)[passes]).min()
    if first.size_bytes and first.format in _ROW_FORMATS:
        read_ms = min(read_ms, first.size_bytes / _SLOWEST_PARSE_BYTES_PER_MS)
    stage_rows, removed_ms = list(dict.fromkeys(passes)), np.zeros(len(run.stages))
    np.add.at(removed_ms, rows[1:], read_ms * (1 - _CACHE_SHARE / (len(rows) - 1)))
    removed_ms[inference] = run.stage_task_ms[inference]
    saving_ms = run.stage_share_ms(run.stage_span_ms * removed_ms / np.maximum(run.stage_task_ms, 1))
    # Two reads of a small file leave a cache so little to gain that it may well lose.
    gains_little = len(passes) < 3 and 0 < first.size_bytes < _LARGE_READ_BYTES
    if gains_little or saving_ms.sum() < floor_ms(run, FindingKind.REPEATED_SCAN):
        return None

    clock_ms = run.stage_share_ms(run.stage_span_ms)
    reading_ms = len(passes) * read_ms * clock_ms[stage_rows].sum() / max(run.stage_task_ms[stage_rows].sum(), 1)

    def explain(row: int, settings: EffectiveSettings) -> Explanation:
        name = first.name or next((_inferred_source(run, row) for row in inference), None)
        ids = [str(stage_id) for stage_id in run.stage_ids[stage_rows]]
        stages = f"Stages {listed(ids)}" if len(ids) <= _MAX_NAMED_STAGES else f"{len(ids):,} stages"
        if len(ids) < len(passes):
            stages = f"{len(passes):,} scans in {counted(len(ids), 'stage')}"
        amount = f"about {size(first.size_bytes)} of {first.format}" if first.size_bytes else "the same rows"
        evidence = f"{stages} each read {amount}" + (f" from {name}" if first.name else "")
        evidence += f", and took {duration(clock_ms[stage_rows].sum())} in all."
        if not first.name:
            evidence += (
                f" Their bytes and records agree, so it is apparently the same data{f' ({name})' if name else ''}."
            )
        change = "Select the columns that all its uses need, and persist() that DataFrame before the first of them."
        if first.size_bytes > sum(executor.max_memory_bytes for executor in run.capacity.executors):
            change += " The source is larger than the executors' memory for storage, so some may go to their disks."
        if len(ids) < len(passes):
            change += " A union of filters on one source can also be one filter with OR."
        if inference:
            evidence += f" Stage {ids[0]} read it to infer the schema."
            change = f"Give the reader the schema. {change}"
        if reading_ms < clock_ms[stage_rows].sum() / 2 and len(set(rows)) > 1:
            evidence += f" Reading was at most {duration(reading_ms)} of that time, and the rest was work on the rows."
            most_ms = clock_ms[stage_rows].sum() - clock_ms[rows].max()
            change += f" If the stages also share that work, persist its result, which saves up to {duration(most_ms)}."
        if first.format in _ROW_FORMATS and first.format != "jdbc":
            change += " If other jobs read it too, store it as Parquet instead."
        node = next((read.plan_node for read in reads if read.row == row), None)
        return Explanation(f"The same data is read {len(passes):,} times", evidence, change, plan_node=node)

    return stage_finding(run, FindingKind.REPEATED_SCAN, stage_rows, saving_ms, explain)


def _reads_in_queries(context: RuleContext) -> Iterator[tuple[Hashable, _Read]]:
    run = context.run
    for scan in (step for query in context.queries for step in query.plan if step.role is OperatorRole.SCAN):
        rows, relation = run.rows_of(scan.stage_ids), scan.relation
        if len(rows) != 1 or not (relation and relation.name and relation.format and scan.rows):
            continue
        size_bytes, metrics = scan.total(MetricMeaning.BYTES_READ) or 0, run.stage(rows[0]).metrics
        source: Hashable = relation.name, relation.path_count, relation.partition_filters, size_bytes
        if relation.format == "jdbc":
            source = source, relation.pushed_filters, scan.rows
        elif relation.format not in _ROW_FORMATS:
            if (
                metrics.input_bytes < _LARGE_READ_BYTES
                or not 0 < metrics.cpu_ns / 1e6 < _MAX_CPU_SHARE * metrics.run_ms
            ):
                continue
            source = source, relation.columns, relation.pushed_filters, scan.rows
        elif not 0 < (1 - _SAME_SIZE) * size_bytes <= metrics.input_bytes:
            # A limit has stopped it early.
            continue
        yield source, _Read(rows[0], source_name(scan), relation.format, size_bytes, scan.id)


def _reads_outside_queries(run: RunColumns) -> Iterator[tuple[Hashable, _Read]]:
    """Yield the passes over a DataFrame that was turned into an RDD, as MLlib does. They have no plan in the log."""
    outside = run.stage_execution_ids < 0
    weights = sample_weights(run.stage_span_ms * (_reads_input(run) & outside & (run.stages["has_persisted_rdd"] == 0)))
    for row in np.flatnonzero(weights).tolist():
        stage = run.stage(row)
        sources = [rdd for rdd in run.app.lineage(stage.id) if not rdd.parent_ids]
        if (
            len(sources) == 1
            and sources[0].partitions == stage.num_tasks
            and (scan := _SCAN_SCOPE.search(sources[0].scope or ""))
        ):
            metrics = stage.metrics
            yield (scan[1], stage.num_tasks, metrics.input_records), _Read(row, None, scan[1], metrics.input_bytes)


def _reads_input(run: RunColumns) -> Mask:
    return run.stage_is_complete & (run.stages["input_bytes"] > 0) & (run.stages["input_records"] > 1)


def _infers_schema(run: RunColumns, row: int) -> bool:
    stage = run.stage(row)
    # The job that looks for a CSV file's header stops at the first line of each task.
    if not (reader := _READER.match(stage.details)) or stage.metrics.input_records <= 2 * stage.num_tasks:
        return False
    # A table format's `load` reads the table's own metadata instead.
    return reader[1] != "load" or any(_RAW_TEXT.search(f"{rdd.name} {rdd.scope}") for rdd in run.app.lineage(stage.id))


def _inference_before(context: RuleContext, read: _Read) -> list[int]:
    """Return the row of the stage that inferred a schema from as many bytes, or nothing."""
    run = context.run
    alike = np.abs(run.stages["input_bytes"][: read.row] - read.size_bytes) <= _SAME_SIZE * read.size_bytes
    rows = np.flatnonzero(alike & _reads_input(run)[: read.row])[-_MAX_NAMED_STAGES:].tolist()
    return [row for row in rows if _infers_schema(run, row)][-1:]


def _inferred_source(run: RunColumns, row: int) -> str | None:
    """Return the path from which a stage inferred a schema.

    The stage's own plan may not be in the log, but a query just before or after it scans as many bytes: the one that
    looks for a CSV file's header, or the first to use the data.
    """
    stage, executions = run.stage(row), run.work_index.executions
    before = executions["submission_ms"] <= (stage.submission_ms or 0)
    for execution_id in (*executions["id"][before][-1:].tolist(), *executions["id"][~before][:3].tolist()):
        for scan in operators(run.app, execution_id):
            size_bytes = scan.total(MetricMeaning.BYTES_READ) or 0
            if scan.relation and abs(size_bytes - stage.metrics.input_bytes) <= _SAME_SIZE * size_bytes:
                # The reader has listed the files, and its own scan of them as text names each.
                count, path = scan.total(MetricMeaning.FILES_READ) or 1, scan.relation.path or ""
                is_listed = count > 1 and scan.relation.format == "text"
                return f"{count:,} files such as {quote(path)}" if is_listed else source_name(scan)
    return None
