"""What a rule of the diagnosis is given, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from uimeta.columns import Mask
from uimeta.insight.diagnosis.baseline import TaskBaseline
from uimeta.insight.diagnosis.queries import SampledQuery, longest_queries
from uimeta.insight.diagnosis.result import Finding
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.insight.diagnosis.upkeep import upkeep_stages


@dataclass(frozen=True)
class RuleResult:
    """A rule's findings, and the stages and tasks whose slowness they explain. Later rules leave those alone."""

    findings: Sequence[Finding] = ()
    explained_stages: Mask | bool = False
    explained_tasks: Mask | bool = False


@dataclass(frozen=True)
class RuleContext:
    """The run, and all that the rules before this one have returned."""

    run: RunColumns
    baseline: TaskBaseline
    queries: list[SampledQuery]
    # These count as explained from the start.
    upkeep_stages: Mask
    findings: list[Finding]
    explained_stages: Mask
    explained_tasks: Mask

    @classmethod
    def of(cls, run: RunColumns) -> "RuleContext":
        upkeep, no_tasks = upkeep_stages(run), np.zeros(len(run.tasks), np.bool_)
        return cls(run, TaskBaseline(run), longest_queries(run), upkeep, [], upkeep, no_tasks)

    def after(self, result: RuleResult) -> "RuleContext":
        if not result.findings and result.explained_stages is False and result.explained_tasks is False:
            return self
        return replace(
            self,
            findings=[*self.findings, *result.findings],
            explained_stages=self.explained_stages | result.explained_stages,
            explained_tasks=self.explained_tasks | result.explained_tasks,
        )


@dataclass(frozen=True)
class Rule:
    """A function that looks for one kind of fault, and what it needs of the log."""

    find: Callable[[RuleContext], RuleResult]
    needs_all_events: bool = False
    needs_end: bool = False

    def applies_to(self, run: RunColumns) -> bool:
        return not (self.needs_all_events and run.is_partial) and (run.app.attempt.completed or not self.needs_end)
