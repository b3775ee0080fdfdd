"""The jobs that Spark and the table formats run for themselves. No change to the program's stages can reach those."""

import re

import numpy as np

from uimeta.columns import Mask
from uimeta.insight.diagnosis.groups import Groups
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.model.stages import Stage
from uimeta.views.sampling import SAMPLE_SIZE
from uimeta.views.summaries.work_index import looked_up

_READER = re.compile(r"(parquet|orc|csv|json|load) at ")
# These are the descriptions of the jobs that Delta Lake and Hudi run on their own metadata.
_TABLE_UPKEEP = re.compile(
    r"Compute snapshot for version|Filtering files for query|(?:Parallel l|L)isting (?:all|paths|relative)"
)
_IGNORED_SHARE = 0.001


def upkeep_stages(run: RunColumns) -> Mask:
    """Return the stages that list files, read their footers or replay a table's log.

    One stage speaks for all that have the same call site and description, and only the costliest kinds are read.
    """
    jobs = run.work_index.jobs
    wordings = looked_up(run.stages["job_id"], jobs["id"], jobs["wording"])
    is_silent = (run.stages["input_records"] <= 1) & (run.stages["shuffle_write_records"] == 0)
    kinds = Groups.by((run.stages["site"] << 32 | wordings + 1) << 1 | is_silent)
    spans_ms, rows = kinds.sum(run.stage_span_ms), kinds.max(np.arange(len(run.stages))).astype(np.int64)
    is_upkeep = np.zeros(kinds.size, np.bool_)
    for kind in np.argsort(-spans_ms)[:SAMPLE_SIZE].tolist():
        if spans_ms[kind] > _IGNORED_SHARE * run.busy_ms:
            stage = run.stage(rows[kind])
            reads_footers = is_silent[rows[kind]] and _is_a_readers_own(stage)
            is_upkeep[kind] = reads_footers or bool(_TABLE_UPKEEP.search(stage.description or ""))
    upkeep: Mask = is_upkeep[kinds.ids] | (run.stages["lists_files"] > 0)
    return upkeep


def _is_a_readers_own(stage: Stage) -> bool:
    """Return whether a reader ran it to find a schema. In PySpark a write has the same call site."""
    metrics = stage.metrics
    return bool(_READER.match(stage.name)) and not (stage.parent_ids or metrics.output_records or metrics.output_bytes)
