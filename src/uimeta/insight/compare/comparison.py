"""Puts a comparison together."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from uimeta.insight.compare.evidence import contrast
from uimeta.insight.compare.layout import RunLayout
from uimeta.insight.compare.matching import match_queries, match_stages
from uimeta.insight.compare.profile import QueryProfile, RunProfile, StageProfile, operator_changes
from uimeta.insight.compare.reasons import TITLES, Contribution, QueryPair
from uimeta.insight.compare.result import (
    Comparison,
    QueryChange,
    Reason,
    ReasonKind,
    RunSummary,
    SettingChange,
    StageChange,
)
from uimeta.insight.compare.settings import changed_settings, effective_changes
from uimeta.model.application import Outcome
from uimeta.text import duration, percent
from uimeta.views.application import Application
from uimeta.views.settings import EffectiveSettings

# A difference below either is what any two runs show.
_NOISE_SHARE = 0.1
_NOISE_MS = 1000
# If either run has more queries and jobs than this, like ones are compared by their means.
_MAX_SINGLE_QUERIES = 1000
_MAX_EXAMPLES = 20


def compare(app: Application, baseline: Application) -> Comparison:
    layouts = RunLayout(app), RunLayout(baseline)
    folded = any(len(layout.queries) > _MAX_SINGLE_QUERIES for layout in layouts)
    ours, theirs = (RunProfile(layout, folded) for layout in layouts)
    common = changed_settings(app.spark_properties, baseline.spark_properties)
    settings = {change.name: change for change in common}
    started_with = EffectiveSettings.of(app), EffectiveSettings.of(baseline)
    causes = effective_changes(common, *started_with)
    shares = _outside(ours, theirs, folded)
    queries, stages, matched_ms = [], [], 0.0
    for query, other in match_queries(ours.queries, theirs.queries):
        own = _session_changes(app, query, baseline, other)
        settings = {change.name: change for change in own} | settings
        pair = QueryPair(query, other, match_stages(query, other), causes + effective_changes(own, *started_with))
        query_shares = [pair.for_all(_driver_share(pair)), *pair.repeats()]
        for stage, other_stage in pair.stages:
            query_shares += (stage_shares := list(map(pair.for_all, pair.shares(stage, other_stage))))
            stages.append(_stage_change(pair, stage, other_stage, stage_shares))
        queries.append(_query_change(pair, query_shares))
        shares += query_shares
        matched_ms += _all_ms(query, query) + _all_ms(other, other) if query and other else 0

    difference_ms = ours.duration_ms - theirs.duration_ms
    verdict: Literal["slower", "faster", "same"] = "slower" if difference_ms > 0 else "faster"
    if abs(difference_ms) < max(_NOISE_SHARE * theirs.duration_ms, _NOISE_MS):
        verdict = "same"
    reasons = _reasons(shares, difference_ms)
    in_queries_ms = sum(_all_ms(query, query) for query in ours.queries + theirs.queries)
    matched = matched_ms / in_queries_ms if in_queries_ms else 1
    return Comparison(
        run=RunSummary.of(app.attempt, app.outcome),
        baseline=RunSummary.of(baseline.attempt, baseline.outcome),
        verdict=verdict,
        difference_seconds=difference_ms / 1000,
        outside_difference_seconds=_seconds(ours.outside_ms - theirs.outside_ms),
        summary=_summary(verdict, ours.duration_ms, theirs.duration_ms, reasons),
        reasons=reasons,
        queries=sorted(queries, key=lambda change: -abs(change.difference_seconds)),
        stages=sorted(stages, key=lambda change: -abs(change.difference_seconds)),
        settings=[settings[name] for name in sorted(settings)],
        matched=round(matched, 3),
        caveats=_caveats(app, baseline, matched, folded),
    )


def _session_changes(
    app: Application, query: QueryProfile | None, baseline: Application, other: QueryProfile | None
) -> list[SettingChange]:
    """Return the settings that the program changed as it ran, with `SET` or `spark.conf.set`."""
    if not (query and other and query.kind == "query"):
        return []
    executions = app.execution(query.id), baseline.execution(other.id)
    ours, theirs = ((execution and execution.modified_configs) or {} for execution in executions)
    if ours == theirs:
        return []
    names = ours.keys() | theirs.keys()
    given = [side.spark_properties for side in (app, baseline)]
    ours_given, theirs_given = ({name: values[name] for name in names if name in values} for values in given)
    return changed_settings(ours_given | ours, theirs_given | theirs)


def _driver_time(where: str, ours_ms: float, theirs_ms: float) -> Contribution:
    def evidence() -> str | None:
        times = contrast(duration(ours_ms), duration(theirs_ms))
        return times and f"{where} took {times}."

    return Contribution(ReasonKind.DRIVER, ours_ms - theirs_ms, None, evidence)


def _outside(ours: RunProfile, theirs: RunProfile, folded: bool) -> list[Contribution]:
    ours_ms, theirs_ms = (side.outside_ms - side.startup_ms for side in (ours, theirs))
    between = _driver_time("The time between and after queries and jobs", ours_ms, theirs_ms)
    shares = [_driver_time("Starting, up to the first query or job,", ours.startup_ms, theirs.startup_ms)]
    count, other_count = (sum(query.times for query in side.queries) for side in (ours, theirs))
    if folded:
        # Each further query brings its own wait before the next.
        ms = (count - other_count) * (ours_ms / count if count > other_count else theirs_ms / other_count)
        counts = f"There were {count:,} queries and jobs instead of {other_count:,}, each with a wait before the next."
        shares.append(Contribution(ReasonKind.REPEATS, ms, None, lambda: counts))
        between = between._replace(ms=between.ms - ms)
    return [*shares, between]


def _driver_share(pair: QueryPair) -> Contribution:
    if pair.run and pair.baseline:
        where = f"Planning and committing {pair.run.kind} {pair.run.id}"
        return _driver_time(where, pair.run.driver_ms, pair.baseline.driver_ms)
    return pair.unmatched(pair.either.driver_ms * (1 if pair.run else -1), None)


def _totals(shares: Iterable[Contribution], difference_ms: float) -> list[tuple[ReasonKind, float]]:
    """Return each kind's total. The kind that goes furthest in the direction of the difference comes first."""
    totals: defaultdict[ReasonKind, float] = defaultdict(float)
    for share in shares:
        totals[share.kind] += share.ms
    notable = [(kind, ms) for kind, ms in totals.items() if abs(ms) >= 0.5]
    return sorted(notable, key=lambda total: total[1], reverse=difference_ms >= 0)


def _reasons(shares: list[Contribution], difference_ms: float) -> list[Reason]:
    return [
        _reason(kind, ms, [share for share in shares if share.kind is kind and share.ms * ms > 0])
        for kind, ms in _totals(shares, difference_ms)
    ]


def _reason(kind: ReasonKind, ms: float, shares: list[Contribution]) -> Reason:
    """Return the reason, with the evidence of the largest of its contributions whose numbers differ visibly."""
    shares = sorted(shares, key=lambda share: -abs(share.ms))
    worded = ((share, text) for share in shares[:_MAX_EXAMPLES] if (text := share.evidence()))
    slight = f"Its largest part is {duration(abs(shares[0].ms))}, which is too little to show in any one number."
    example, evidence = next(worded, (shares[0], slight))
    title = example.title or TITLES[kind][ms < 0]
    return Reason(kind=kind, seconds=_seconds(ms), title=title, evidence=evidence, stage=example.stage)


def _main_reason(shares: list[Contribution]) -> ReasonKind | None:
    return next((kind for kind, _ in _totals(shares, sum(share.ms for share in shares))), None)


def _seconds(ms: float) -> float:
    return round(ms / 1000, 3)


def _all_ms(query: QueryProfile | None, part: QueryProfile | StageProfile | None) -> float:
    """Return the time of a query or of one of its stages, summed over all that the query stands for."""
    return query.times * part.total_ms if query and part else 0


def _stage_change(
    pair: QueryPair, stage: StageProfile | None, other: StageProfile | None, shares: list[Contribution]
) -> StageChange:
    ours_ms, theirs_ms = _all_ms(pair.run, stage), _all_ms(pair.baseline, other)
    return StageChange(
        stage=stage.main.id if stage else None,
        baseline_stage=other.main.id if other else None,
        name=next(side.name for side in (stage, other) if side),
        seconds=_seconds(ours_ms),
        baseline_seconds=_seconds(theirs_ms),
        difference_seconds=_seconds(ours_ms - theirs_ms),
        reason=_main_reason(shares),
    )


def _query_change(pair: QueryPair, shares: list[Contribution]) -> QueryChange:
    query, other = pair.run, pair.baseline
    ours_ms, theirs_ms = _all_ms(query, query), _all_ms(other, other)
    added, removed = operator_changes(query, other) if query and other else ([], [])
    return QueryChange(
        kind=pair.either.kind,
        id=query.id if query else None,
        baseline_id=other.id if other else None,
        description=pair.either.description[:300],
        times=query.times if query else 0,
        baseline_times=other.times if other else 0,
        seconds=_seconds(ours_ms),
        baseline_seconds=_seconds(theirs_ms),
        difference_seconds=_seconds(ours_ms - theirs_ms),
        reason=_main_reason(shares),
        added_operators=added,
        removed_operators=removed,
    )


def _summary(verdict: str, ours_ms: int, theirs_ms: int, reasons: list[Reason]) -> str:
    times = f"{duration(ours_ms)} against {duration(theirs_ms)}"
    if verdict == "same":
        return f"It took about as long as the baseline: {times}."
    change = f"{duration(abs(ours_ms - theirs_ms))} {verdict}"
    return f"It was {change} than the baseline ({times}), mostly from {reasons[0].title.lower()}."


def _caveats(app: Application, baseline: Application, matched: float, folded: bool) -> list[str]:
    caveats = []
    for name, attempt in (("The run", app.attempt), ("The baseline", baseline.attempt)):
        if not attempt.completed:
            caveats.append(f"{name} has not ended, so its later work is missing.")
        elif attempt.outcome is Outcome.FAILED:
            caveats.append(f"{name} failed, so its later work may be missing.")
        if attempt.partial:
            caveats.append(f"{name} lacks some events, so time may be put down to the wrong reason.")
    if app.attempt.spark_version != baseline.attempt.spark_version:
        caveats.append(f"Spark went from {baseline.attempt.spark_version} to {app.attempt.spark_version}.")
    if folded:
        caveats.append("There are so many queries and jobs that like ones are compared by their means.")
    if matched < 0.5:
        share = f"Only {percent(matched)}" if matched else "None"
        caveats.append(f"{share} of the time is in queries and jobs that both runs have.")
    return caveats
