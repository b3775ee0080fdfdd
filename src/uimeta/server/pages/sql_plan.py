"""The plan of a SQL execution: its graph, the details of its operators, its text and its downloads."""

from typing import NamedTuple

from markupsafe import Markup
from starlette.exceptions import HTTPException

from uimeta.model.sql import Execution
from uimeta.model.stages import Stage
from uimeta.server.ui.formats import DURATION, ID, NUMBER
from uimeta.server.ui.graphs.plan import number_text, plan_dot, plan_picture, total_text
from uimeta.server.ui.graphs.svg import svg, svg_file
from uimeta.server.ui.html import link
from uimeta.server.ui.page import AttemptPage
from uimeta.server.ui.plan_labels import operator_label, shown_operators
from uimeta.server.ui.replies import Reply, attachment
from uimeta.server.ui.routing import Pages
from uimeta.server.ui.sql_cells import id_links
from uimeta.server.ui.sql_glossary import explain_metric
from uimeta.server.ui.tables import Column, PageTable
from uimeta.text import shorten
from uimeta.views.plans import OperatorRole, PlanOperator, revisions

pages = Pages()

# A browser takes seconds to lay out more than this. The download has all of it.
_MAX_SHOWN_CHARS = 1_000_000
# A larger plan is drawn a part at a time, so that its page stays small.
_MAX_DRAWN_OPERATORS = 2500


class PlanSection(NamedTuple):
    svg: Markup
    operators: PageTable[PlanOperator]
    all_metrics: bool
    adaptive: bool
    # The operators of this stage are marked.
    stage_id: int | None
    # The operators with these ids are drawn, out of `operator_count`.
    part: range
    operator_count: int


def plan_section(page: AttemptPage, execution: Execution, stages: list[Stage]) -> PlanSection | None:
    if not (found := shown_operators(page.app, execution.id)):
        return None
    # Later attempts come later, and win.
    stage_urls = {stage.id: page.urls.stage(stage.id, stage.attempt_id) for stage in stages}
    stage_id = page.integer("stage") if page.text("stage", "") else None
    part = _part_to_draw(page, found, stage_id)
    picture = plan_picture(found, stage_urls, all_metrics=_all_metrics(page), stage_id=stage_id, part=part)
    table = page.table("operator", _columns(found, stage_urls), found, "Time", descending=True, page_size=10)
    adaptive = any(operator.name == "AdaptiveSparkPlan" for operator in found)
    return PlanSection(svg(picture, _label(execution)), table, _all_metrics(page), adaptive, stage_id, part, len(found))


def _part_to_draw(page: AttemptPage, found: list[PlanOperator], stage_id: int | None) -> range:
    """Returns the ids in the part that holds the operator in `node`, or else the marked stage's first operator."""
    if page.text("node", ""):
        node_id = min(max(page.integer("node"), 0), len(found) - 1)
    else:
        node_id = next((operator.id for operator in found if stage_id in operator.stage_ids), 0)
    # A cluster is drawn around its members, which may begin in the next part.
    node_id = next(iter(found[node_id].members), node_id) if (node_id + 1) % _MAX_DRAWN_OPERATORS == 0 else node_id
    start = node_id - node_id % _MAX_DRAWN_OPERATORS
    return range(start, min(start + _MAX_DRAWN_OPERATORS, len(found)))


@pages.attempt("/SQL/execution/operator/")
def operator_details(page: AttemptPage) -> Reply:
    found, node_id = shown_operators(page.app, asked_execution(page).id), page.integer("node")
    if not 0 <= node_id < len(found):
        raise HTTPException(404, f"The plan has no operator {node_id}.")
    chosen = found[node_id]
    text = page.fill(
        "sql_operator.html",
        operator=chosen,
        label=operator_label(found, chosen) if chosen.role is OperatorRole.BROADCAST else "",
        inputs=[found[node] for node in chosen.inputs],
        consumers=[found[node] for node in chosen.consumers],
        cluster=None if chosen.cluster_id is None else found[chosen.cluster_id],
        members=[found[node] for node in chosen.members],
        stages=[attempts[-1] for stage_id in chosen.stage_ids if (attempts := page.app.stage_attempts(stage_id))],
        number_text=number_text,
        total_text=total_text,
        explain=explain_metric,
    )
    return Reply.of(text)


@pages.attempt("/SQL/execution/text/")
def plan_text(page: AttemptPage) -> Reply:
    text = page.app.plan_text(asked_execution(page).id)
    return Reply.of(page.fill("sql_text.html", text=text, revisions=revisions(text), limit=_MAX_SHOWN_CHARS))


@pages.attempt("/SQL/execution/download/")
def download(page: AttemptPage) -> Reply:
    execution, form = asked_execution(page), page.text("format")
    filename = f"{page.app.attempt.app_id}-query-{execution.id}.{form}"
    found = shown_operators(page.app, execution.id)
    if form == "svg":
        return svg_file(plan_picture(found, {}, all_metrics=_all_metrics(page)), _label(execution), filename)
    if form == "dot":
        return Reply.of_lines(plan_dot(found), "text/vnd.graphviz", attachment(filename))
    if form == "txt":
        return Reply.of(page.app.plan_text(execution.id), "text/plain", headers=attachment(filename))
    raise HTTPException(400, f"A plan downloads as svg, dot or txt, not {form[:50]!r}.")


def asked_execution(page: AttemptPage) -> Execution:
    if (found := page.app.execution(execution_id := page.integer("id"))) is None:
        raise HTTPException(404, f"The application has no query {execution_id}.")
    return found


def _all_metrics(page: AttemptPage) -> bool:
    return page.text("metrics", "") == "all"


def _label(execution: Execution) -> str:
    return f"The plan of query {execution.id}"


def _columns(found: list[PlanOperator], stage_urls: dict[int, str]) -> list[Column[PlanOperator]]:
    def details(operator: PlanOperator) -> str:
        members = " → ".join(found[member].name for member in reversed(operator.members))
        return shorten(members or operator_label(found, operator), 120)

    def stages(operator: PlanOperator) -> Markup:
        return id_links(stage_urls.keys() & operator.stage_ids, stage_urls.__getitem__)

    return [
        Column("ID", lambda operator: operator.id, ID),
        Column(
            "Operator",
            lambda operator: operator.name,
            cell=lambda operator: link(f"#node-{operator.id}", shorten(operator.name, 80)),
        ),
        Column("Details", lambda operator: operator.description, cell=details, wide=True),
        Column(
            "Time",
            lambda operator: operator.time_ms,
            DURATION,
            help="The operator's own time if its engine measures that, or else its longest timing, "
            "added up over its tasks.",
        ),
        Column(
            "Timing",
            lambda operator: operator.timing and operator.timing.name,
            help="The metric from which the time comes.",
        ),
        Column("Output rows", lambda operator: operator.rows, NUMBER, help="The rows that the operator passed on."),
        Column("Stages", lambda operator: " ".join(map(str, operator.stage_ids)), cell=stages, sortable=False),
    ]
