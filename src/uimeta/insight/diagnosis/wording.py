"""A diagnosis's numbers as words, for the command line and the page."""

from uimeta.insight.diagnosis.reporting import MAX_LISTED
from uimeta.insight.diagnosis.result import ErrorGroup, Finding, FindingKind
from uimeta.model.executors import DRIVER
from uimeta.text import HOUR_MS, counted, duration, size
from uimeta.views import links
from uimeta.views.settings import GIB


def savings(finding: Finding) -> list[tuple[str, str]]:
    """Return the amounts saved and what they are of, the main one first."""
    gib_hours = finding.saving_gib_hours
    memory = f"{gib_hours:,.1f} GiB-hours" if gib_hours >= 1 else f"{size(gib_hours * 3600 * GIB)}-seconds"
    is_stream = finding.kind is FindingKind.FALLING_BEHIND
    amounts = (
        (finding.saving_seconds, duration(finding.saving_seconds * 1000), "of delay" if is_stream else "of run time"),
        (finding.saving_core_hours, duration(finding.saving_core_hours * HOUR_MS), "of core time"),
        (gib_hours, memory, "of memory"),
        (finding.saving_rows, counted(finding.saving_rows, "row"), "from being dropped"),
    )
    return [(text, unit) for amount, text, unit in amounts if amount]


def occurrences(error: ErrorGroup) -> str:
    parts = ["Once" if error.count == 1 else counted(error.count, "time")]
    of_host = "on" if error.executors == [DRIVER] else "of"
    places = (("in", "stage", error.stages), ("on", "executor", error.executors), (of_host, "host", error.hosts))
    for preposition, noun, names in places:
        if names == [DRIVER]:
            parts.append("in the driver")
        elif len(names) == 1:
            parts.append(f"{preposition} {noun} {names[0]}")
        elif names:
            parts.append(f"{preposition} {len(names)}{'+' if len(names) == MAX_LISTED else ''} {noun}s")
    return " ".join(parts)


def plan_link(finding: Finding) -> str | None:
    """Return a link to the finding's operator, unless its own link leads there."""
    if finding.execution is None or finding.plan_node is None:
        return None
    link = links.operator(finding.execution, finding.plan_node)
    return None if link == finding.link else link
