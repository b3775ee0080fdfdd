"""A MERGE, UPDATE or DELETE that rewrites far more rows than it changes."""

from typing import NamedTuple

import numpy as np

from uimeta.insight.diagnosis.plan_faults import quote, rows_from, source_name
from uimeta.insight.diagnosis.reporting import Explanation, stage_findings
from uimeta.insight.diagnosis.result import FindingKind
from uimeta.insight.diagnosis.rules import RuleContext, RuleResult
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.text import counted
from uimeta.views import links
from uimeta.views.plans import MetricMeaning, OperatorRole, PlanOperator, operators, upstream
from uimeta.views.sampling import sample_weights
from uimeta.views.settings import EffectiveSettings
from uimeta.views.summaries.work_index import rows_of

_MIN_COPIED_ROWS = 100_000
_MIN_COPIED_FOR_EACH_CHANGE = 10
# The files must still be read, to find the rows that change.
_SAVED_SHARE = 0.6
# Every batch of a stream is such a query, and each plan that is read lies in another record.
_MAX_QUERIES_WITHOUT_STAGES = 100
_CHANGES = (MetricMeaning.ROWS_INSERTED, MetricMeaning.ROWS_UPDATED, MetricMeaning.ROWS_DELETED)
_REMEDIES = {
    "delta": "Turn on deletion vectors for the table (delta.enableDeletionVectors), if all its readers support them",
    "iceberg": "Set the table's write.merge.mode, write.update.mode and write.delete.mode to merge-on-read, if all "
    "its readers support that",
    "hudi": "Make it a MERGE_ON_READ table",
}
_OTHER_REMEDY = "Let the table record changes beside its files (merge-on-read), if its format can"


class _Rewrite(NamedTuple):
    execution_id: int
    write: PlanOperator
    copied_rows: int
    changed_rows: int
    # Where Spark counts neither, the rows of a MERGE's source are the most that it can have changed.
    is_bound: bool = False


def table_rewrites(context: RuleContext) -> RuleResult:
    """Find such commands. Delta reports its numbers on a query without stages, whose sub-queries do the work."""
    run, executions = context.run, context.run.work_index.executions
    lengths_ms = np.maximum(executions["completion_ms"] - executions["submission_ms"], 0)
    is_candidate = ~np.isin(executions["id"], run.stage_execution_ids) & (lengths_ms >= 1000)
    idle_weights = sample_weights(lengths_ms * is_candidate, _MAX_QUERIES_WITHOUT_STAGES)
    weight_of = {query.id: query.weight for query in context.queries}
    weight_of |= zip(executions["id"][idle_weights > 0].tolist(), idle_weights[idle_weights > 0].tolist(), strict=True)

    shares, weights = np.zeros(len(run.stages)), np.ones(len(run.stages))
    found: dict[int, _Rewrite] = {}
    for execution_id, weight in weight_of.items():
        rewrite = _rewrite(execution_id, operators(run.app, execution_id))
        if rewrite and rewrite.copied_rows >= max(_MIN_COPIED_ROWS, _MIN_COPIED_FOR_EACH_CHANGE * rewrite.changed_rows):
            for row in _writing_stages(run, rewrite):
                shares[row] = _SAVED_SHARE * rewrite.copied_rows / (rewrite.copied_rows + rewrite.changed_rows)
                found[row], weights[row] = rewrite, weight
    if not found:
        return RuleResult()

    def explain(row: int, settings: EffectiveSettings) -> Explanation:
        rewrite = found[row]
        relation, (least, most) = rewrite.write.relation, ("at least ", "at most ") if rewrite.is_bound else ("", "")
        table_format = relation.format if relation else None
        table = _table(run, rewrite, row, table_format)
        return Explanation(
            f"A change to {table} rewrites far more rows than it changes",
            f"{quote(rewrite.write.name.removeprefix('Execute '))} in query {rewrite.execution_id} changed "
            f"{most}{counted(rewrite.changed_rows, 'row')}, and copied {least}{rewrite.copied_rows:,} unchanged ones "
            "that lay in the same files.",
            f"{_REMEDIES.get(table_format or '', _OTHER_REMEDY)}. Otherwise cluster the table by the columns that "
            "select the rows, so that they lie in fewer files.",
            link=links.operator(rewrite.execution_id, rewrite.write.id),
        )

    saving_ms = run.stage_share_ms(run.stage_span_ms * shares)
    subjects = {row: (rewrite.write.name, rewrite.write.relation) for row, rewrite in found.items()}
    findings = stage_findings(run, FindingKind.TABLE_REWRITE, saving_ms, explain, weights, subjects)
    return RuleResult(findings, (shares > 0) & bool(findings))


def _rewrite(execution_id: int, plan: list[PlanOperator]) -> _Rewrite | None:
    if not (write := next((step for step in plan if step.role is OperatorRole.WRITE), None)):
        return None
    for step in plan:
        changed = sum(step.total(meaning) or 0 for meaning in _CHANGES)
        written = step.total(MetricMeaning.ROWS_WRITTEN)
        copied = step.total(MetricMeaning.ROWS_COPIED) if written is None else written - changed
        if copied and changed:
            return _Rewrite(execution_id, write, copied, changed)
    return _uncounted_rewrite(execution_id, write, plan) if write.name.startswith("ReplaceData") else None


def _uncounted_rewrite(execution_id: int, write: PlanOperator, plan: list[PlanOperator]) -> _Rewrite | None:
    """Return what a copy-on-write command did, going by the rows of its operators. Spark counts it only from 4.1 on."""
    steps = list(upstream(plan, write, lambda step: step.role is OperatorRole.SUBQUERY))
    # A MERGE joins the rows of the touched files with those of its source.
    if merge := next((step for step in steps if step.name.startswith("MergeRows")), None):
        join = next((step for step in upstream(plan, merge) if step.join and len(step.inputs) >= 2), None)
        target, source = (rows_from(plan, plan[side]) for side in join.inputs[:2]) if join else (None, None)
        return _Rewrite(execution_id, write, target - source, source, is_bound=True) if target and source else None
    scans = (step for step in steps if step.relation and "_file" in step.relation.columns)
    if not (scan := max(scans, key=lambda step: step.rows or 0, default=None)) or not scan.rows:
        return None
    # Spark finds the files to rewrite by grouping the matching rows by file. A DELETE also shows the rows that remain.
    by_file = [step for step in upstream(plan, scan) if step.role is OperatorRole.AGGREGATE and step.keys == ("_file",)]
    remaining = next((step.rows for step in steps if (step.condition or "").endswith("<=> true)")), None)
    if by_file and by_file[-1].inputs:
        changed = rows_from(plan, plan[by_file[-1].inputs[0]])
    else:
        changed = remaining and scan.rows - remaining
    return _Rewrite(execution_id, write, scan.rows - changed, changed) if changed else None


def _writing_stages(run: RunColumns, rewrite: _Rewrite) -> list[int]:
    """Return the rows of the stages that shuffled or wrote the copied rows, in the query or during it."""
    executions, stage_queries = run.work_index.executions, run.stage_execution_ids
    [at] = rows_of(np.array([rewrite.execution_id]), executions["id"])
    during = (run.stage_start_ms >= executions["submission_ms"][at]) & (
        run.stage_end_ms <= executions["completion_ms"][at]
    )
    plan = operators(run.app, rewrite.execution_id)
    searches = (upstream(plan, step) for step in plan if step.role is OperatorRole.SUBQUERY)
    search_ids = [stage_id for steps in searches for step in steps for stage_id in step.stage_ids]
    own = (stage_queries == rewrite.execution_id) & ~np.isin(run.stage_ids, search_ids)
    # The last query with so many rows writes them. Delta runs one before it to find the files.
    moved = np.maximum(run.stages["input_records"], run.stages["shuffle_read_records"]) >= rewrite.copied_rows / 2
    rows = np.flatnonzero((own if own.any() else during) & moved & run.stage_is_complete)
    return [row for row in rows.tolist() if stage_queries[row] == stage_queries[rows[-1]]]


def _table(run: RunColumns, rewrite: _Rewrite, row: int, table_format: str | None) -> str:
    """Return the table's name. Delta's command has none, but the query that rewrites the table scans it."""
    if rewrite.write.relation and rewrite.write.relation.name:
        return quote(rewrite.write.relation.name)
    query_id = int(run.stage_execution_ids[row])
    scans = (step for step in operators(run.app, query_id) if step.relation and step.relation.format == table_format)
    largest = max((scan for scan in scans if scan.role is OperatorRole.SCAN), key=lambda s: s.rows or 0, default=None)
    return source_name(largest) if largest else "a table"
