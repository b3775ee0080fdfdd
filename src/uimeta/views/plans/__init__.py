"""The one model of a SQL plan: each operator's role, its table, keys and filters, and its metrics by meaning."""

from uimeta.views.plans.descriptions import Join, JoinStrategy, Relation, without_ids
from uimeta.views.plans.engines import MetricMeaning, OperatorRole, role_of
from uimeta.views.plans.metrics import OperatorMetric
from uimeta.views.plans.operators import PlanOperator, downstream, operators, operators_of_all, read_plan, upstream
from uimeta.views.plans.revisions import revisions
from uimeta.views.plans.stages import StagePlan, plans_of_stage

__all__ = [
    "Join",
    "JoinStrategy",
    "MetricMeaning",
    "OperatorMetric",
    "OperatorRole",
    "PlanOperator",
    "Relation",
    "StagePlan",
    "downstream",
    "operators",
    "operators_of_all",
    "plans_of_stage",
    "read_plan",
    "revisions",
    "role_of",
    "upstream",
    "without_ids",
]
