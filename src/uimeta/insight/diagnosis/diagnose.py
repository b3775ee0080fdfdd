"""Runs the rules in order, and puts the diagnosis together."""

from collections.abc import Iterator

from uimeta.insight.diagnosis.broadcasts import missed_broadcasts, oversized_broadcasts
from uimeta.insight.diagnosis.caching import cache_findings
from uimeta.insight.diagnosis.driver import driver_gaps, tiny_jobs
from uimeta.insight.diagnosis.errors import explain_errors
from uimeta.insight.diagnosis.files import small_files
from uimeta.insight.diagnosis.hosts import bad_hosts
from uimeta.insight.diagnosis.idleness import idle_executors, shows_idleness
from uimeta.insight.diagnosis.joins import exploding_joins, nested_loop_joins
from uimeta.insight.diagnosis.large_partitions import large_partitions
from uimeta.insight.diagnosis.memory import garbage_collection, oversized_memory, spill
from uimeta.insight.diagnosis.outliers import skew, stragglers
from uimeta.insight.diagnosis.partitioning import low_parallelism, tiny_tasks
from uimeta.insight.diagnosis.reporting import hours, seconds
from uimeta.insight.diagnosis.rereading import repeated_scans, schema_inference
from uimeta.insight.diagnosis.result import Diagnosis, Finding
from uimeta.insight.diagnosis.retries import retries
from uimeta.insight.diagnosis.rewrites import table_rewrites
from uimeta.insight.diagnosis.rules import Rule, RuleContext
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.insight.diagnosis.scans import full_scans, single_connections
from uimeta.insight.diagnosis.streams import stream_findings
from uimeta.insight.diagnosis.top_stages import top_stages
from uimeta.insight.diagnosis.udfs import python_udfs
from uimeta.text import counted
from uimeta.views.application import Application

# A cause comes before its symptoms, since a rule leaves alone what an earlier one has explained.
RULES = (
    Rule(nested_loop_joins),
    Rule(exploding_joins),
    Rule(single_connections),
    Rule(small_files),
    Rule(full_scans),
    Rule(repeated_scans),
    Rule(schema_inference),
    Rule(oversized_broadcasts),
    Rule(skew),
    Rule(python_udfs),
    Rule(missed_broadcasts),
    Rule(table_rewrites),
    Rule(large_partitions),
    Rule(bad_hosts),
    Rule(stragglers),
    Rule(tiny_tasks),
    Rule(spill),
    Rule(garbage_collection),
    Rule(stream_findings),
    Rule(retries, needs_all_events=True),
    Rule(low_parallelism, needs_all_events=True),
    Rule(driver_gaps, needs_all_events=True),
    Rule(tiny_jobs, needs_all_events=True),
    Rule(cache_findings, needs_all_events=True),
    Rule(idle_executors, needs_all_events=True),
    Rule(oversized_memory, needs_all_events=True, needs_end=True),
)

# Clouds charge about an eighth as much for a GiB of memory as for a core.
_CORES_PER_GIB = 1 / 8
# Memory alone is never worth more than this share of a run.
_MAX_MEMORY_SHARE = 0.1


def diagnose(app: Application) -> Diagnosis:
    run, attempt = RunColumns(app), app.attempt
    findings = findings_of(run)
    cause, errors = explain_errors(app)
    return Diagnosis(
        app_id=attempt.app_id,
        attempt_id=attempt.attempt_id,
        name=attempt.name,
        outcome=app.outcome,
        outcome_source=attempt.outcome_source,
        outcome_evidence=attempt.evidence,
        cause=app.reported_cause or cause,
        duration_seconds=seconds(run.duration_ms),
        core_hours=hours(run.capacity.core_ms),
        findings=findings,
        top_stages=[] if findings else top_stages(run),
        errors=errors,
        withheld=list(_withheld(run)),
    )


def findings_of(run: RunColumns) -> list[Finding]:
    """Return what the rules find, the weightiest first."""
    context = RuleContext.of(run)
    for rule in RULES:
        if rule.applies_to(run):
            context = context.after(rule.find(context))
    # Lost data weighs more than any lost time.
    return sorted(context.findings, key=lambda finding: (-finding.saving_rows, -_share_saved(run, finding)))


def _share_saved(run: RunColumns, finding: Finding) -> float:
    """Return the share of the run's time that a finding saves or, if it saves none, the share of its cost."""
    if finding.saving_seconds:
        return finding.saving_seconds / max(seconds(run.duration_ms), seconds(run.busy_ms), 1)
    core_hours = hours(run.capacity.core_ms) or 1
    memory_share = min(finding.saving_gib_hours * _CORES_PER_GIB / core_hours, _MAX_MEMORY_SHARE)
    return finding.saving_core_hours / core_hours + memory_share


def _withheld(run: RunColumns) -> Iterator[str]:
    if run.is_partial:
        yield (
            "The log lacks events, so only stages with all their tasks were examined. Parallelism, hosts, retries, "
            "the driver's time, idle executors, memory size and caching were not."
        )
    elif not run.app.attempt.completed:
        idleness = "" if shows_idleness(run) else ", idle executors"
        yield f"The log has no end, so unfinished stages{idleness} and memory size were not examined."
    if run.stages_missing_tasks:
        yield f"Tasks are missing from {counted(run.stages_missing_tasks, 'stage')}."
