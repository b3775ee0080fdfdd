"""The operators of the queries that took long enough to matter."""

from typing import NamedTuple

import numpy as np

from uimeta.insight.diagnosis.run import RunColumns
from uimeta.views.plans import PlanOperator, operators
from uimeta.views.sampling import sample_weights
from uimeta.views.summaries.work_index import rows_of

# Together, quicker queries make up at most this share of the time in which stages ran.
_IGNORED_SHARE = 0.01


class SampledQuery(NamedTuple):
    """A query whose plan the rules read."""

    id: int
    plan: list[PlanOperator]
    # It stands for so many queries.
    weight: float


def longest_queries(run: RunColumns) -> list[SampledQuery]:
    """Return the queries that are worth reading. One that has not ended is left out, as it lacks some metrics."""
    executions = run.work_index.executions
    owners = rows_of(run.stage_execution_ids, executions["id"])
    spans_ms = np.bincount(owners + 1, run.stage_span_ms * run.stage_is_complete, len(executions) + 1)[1:]
    least_ms = _IGNORED_SHARE * run.busy_ms / max(len(executions), 1)
    weights = sample_weights(spans_ms * ((spans_ms > least_ms) & (executions["completion_ms"] != 0)))
    drawn = zip(executions["id"][weights > 0].tolist(), weights[weights > 0].tolist(), strict=True)
    return [SampledQuery(query_id, operators(run.app, query_id), weight) for query_id, weight in drawn]
