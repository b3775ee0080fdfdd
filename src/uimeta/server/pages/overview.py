"""The first questions about an attempt."""

from markupsafe import Markup
from starlette.responses import Response

from uimeta.model.application import Totals
from uimeta.server.pages.errors import cause_section, errors_section
from uimeta.server.ui.charts import Series, breakdown, time_chart
from uimeta.server.ui.formats import DURATION
from uimeta.server.ui.page import AttemptPage
from uimeta.server.ui.replies import Reply
from uimeta.server.ui.routing import Pages
from uimeta.server.ui.work_timelines import PHASE_COLOURS
from uimeta.views.activity import PHASES, Window
from uimeta.views.summaries.overview import OVERVIEW, WorkRef
from uimeta.views.summaries.summary import has_many_rows

pages = Pages()
TAB = pages.tab("Overview", "/overview/", 10)


@pages.attempt("/overview/", TAB)
def overview(page: AttemptPage) -> Reply | Response:
    app, totals = page.app, page.app.attempt.totals or Totals()
    # Summarising a long, running application reads all of it, so the rest of the page does not wait for that.
    at_hand = not has_many_rows(totals) or OVERVIEW.stored(app)
    return page.render(
        "overview.html",
        attempt=app.attempt,
        totals=totals,
        cause=cause_section(page),
        errors=errors_section(page),
        damage=app.damage(),
        driver_logs=app.executor_logs().get("driver", {}),
        summary=_summary(page) if at_hand else None,
    )


@pages.attempt("/overview/summary/")
def overview_summary(page: AttemptPage) -> Reply:
    return Reply.of(_summary(page))


def _summary(page: AttemptPage) -> Markup:
    app, urls = page.app, page.urls
    overview = OVERVIEW.of(app)

    def locate(subject: WorkRef) -> tuple[str, str]:
        """Return the subject's name and the URL of its page."""
        if subject.kind == "stage":
            return f"Stage {subject.id}", urls.stage(subject.id, subject.attempt_id)
        url = urls.job(subject.id) if subject.kind == "job" else urls.execution(subject.id)
        return f"{subject.kind.capitalize()} {subject.id}", url

    # A task counts as running until the driver has its result, by when its core may have the next one.
    used = [min(used, held or used) for used, held in zip(overview.cores_used, overview.cores_held, strict=True)]
    cores = [Series("Running tasks", used), Series("Cores held", overview.cores_held, "c2", line=True)]
    clock = [
        ("Before the first job", overview.before_jobs_ms, "c7"),
        ("Running jobs", overview.in_jobs_ms, "c0"),
        ("Between jobs", overview.between_jobs_ms, "c2"),
        ("After the last job", overview.after_jobs_ms, "c3"),
    ]
    html = page.fill(
        "overview_summary.html",
        totals=app.attempt.totals or Totals(),
        overview=overview,
        locate=locate,
        cores=time_chart("Cores held and used", Window.of(app.attempt).edges_ms, cores, height=120),
        clock=breakdown(clock, DURATION),
        phases=breakdown(list(zip(PHASES, overview.phase_ms, PHASE_COLOURS, strict=True)), DURATION),
    )
    return Markup(html)
