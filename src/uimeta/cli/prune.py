"""`uimeta prune`."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from uimeta.cli.options import json_option, logs_argument, option, typed_only, with_settings
from uimeta.cli.reports import print_json
from uimeta.settings import Settings
from uimeta.text import printable, size

if TYPE_CHECKING:
    from uimeta.retention.actions import PruneAction

_UNIT_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _age_ms(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    typed_only(context, parameter, text)
    # A bare `m` is refused: someone who meant months would lose nearly everything.
    if not (match := re.fullmatch(rf"([0-9]{{1,12}}) ?({'|'.join(_UNIT_SECONDS)})", text.strip())):
        raise click.BadParameter(f"expected a whole number and one of {', '.join(_UNIT_SECONDS)}, such as 30d")
    return int(match[1]) * _UNIT_SECONDS[match[2]] * 1000


@click.command()
@logs_argument(required=False)
@with_settings
@click.option(
    "--older-than", "max_age_ms", metavar="AGE", callback=_age_ms, help="Remove snapshots this long after their end."
)
@click.option(
    "--keep",
    "max_count",
    type=click.IntRange(0),
    callback=typed_only,
    help="Remove all but this many finished attempts' snapshots.",
)
@click.option("--id", "ids", metavar="APP[/ATTEMPT]", multiple=True, callback=typed_only, help="Remove this snapshot.")
@click.option(
    "--even-if-only-copy",
    "--even-if-log-pruned",
    "even_if_only_copy",
    is_flag=True,
    callback=typed_only,
    help="Also remove what no log or archive holds, such as recorded runs and runs whose logs were deleted.",
)
@click.option(
    "--delete-logs-older-than",
    "min_log_age_ms",
    metavar="AGE",
    callback=_age_ms,
    help="Also delete the ended LOGS of this age that pass verification. "
    "With --id, only that application's, and only into an archive, since its snapshot is removed.",
)
@click.option(
    "--even-if-unfinished",
    is_flag=True,
    callback=typed_only,
    help="Also delete logs that never ended, although no one has reported that their drivers are dead.",
)
@click.option(
    "--delete-events-older-than",
    "max_events_age_ms",
    metavar="AGE",
    callback=_age_ms,
    help="Delete the kept events of runs this old, and leave their snapshots.",
)
@option(
    "--keep-events/--no-keep-events",
    "keeps_events",
    default=None,
    show_default="unless --archive-to is given",
    help="Before deleting a log, store its events, masked and packed, beside its snapshot.",
)
@option("--archive-to", metavar="URL", help="Before deleting a log, keep it here as zstd that Spark can open.")
@click.option("--yes", is_flag=True, callback=typed_only, help="Go ahead. Without it, nothing is changed.")
@option("--jobs", type=click.IntRange(1), show_default="one for each core", help="How many logs to verify at once.")
@json_option
def prune(
    settings: Settings,
    ids: tuple[str, ...],
    yes: bool,
    keeps_events: bool | None,
    jobs: int | None,
    as_json: bool,
    **rules: Any,
) -> None:
    """Remove old snapshots and, only if asked, old logs.

    Without --yes, it only shows what it would do. AGE is such as 12h or 30d. A snapshot that is the only copy of its
    run stays unless you give --even-if-only-copy. A removed snapshot stays removed until `uimeta convert --restore`.
    With --yes, it also collects the objects that merges have replaced.
    """
    from uimeta.processes import usable_cores
    from uimeta.retention import pruning
    from uimeta.retention.actions import PrunePolicy, PruneStep

    context = click.get_current_context()
    # A setting that every command shares may be meant for the follower, and must not make prune lose events.
    opted_out = keeps_events is False and context.get_parameter_source("keeps_events") is ParameterSource.COMMANDLINE
    keep_events = keeps_events or not (opted_out or rules["archive_to"])
    policy = PrunePolicy(ids=frozenset(ids), dry_run=not yes, keep_events=keep_events, **rules)
    if policy.min_log_age_ms is not None:
        if not settings.logs:
            raise click.UsageError("--delete-logs-older-than needs LOGS")
        if context.get_parameter_source("snapshots") is ParameterSource.DEFAULT:
            raise click.UsageError("deleting logs needs --snapshots: a cache directory is no place for an only copy")
    elif context.get_parameter_source("archive_to") is ParameterSource.COMMANDLINE and not policy.selects_runs:
        raise click.UsageError("--archive-to needs --delete-logs-older-than")
    under_way = pruning.prune(settings, policy, jobs or usable_cores())
    if as_json:
        actions = list(under_way)
        print_json({"snapshots": settings.snapshots, "dry_run": policy.dry_run, "actions": actions})
    else:
        actions = _print(under_way, policy.dry_run)
    if any(action.step is PruneStep.FAIL for action in actions):
        raise SystemExit(1)


def _print(under_way: "Iterator[PruneAction]", dry_run: bool) -> "list[PruneAction]":
    from uimeta.retention.actions import PruneStep

    actions = []
    sizes: Counter[PruneStep] = Counter()
    for action in under_way:
        actions.append(action)
        sizes[action.step] += action.size_bytes
        would = "would " if dry_run and action.step is not PruneStep.FAIL else ""
        mark = " [ONLY COPY]" if action.only_copy else ""
        click.echo(
            printable(f"{would}{action.step} {action.target}{mark}" + (action.message and f": {action.message}"))
        )
    totals = [
        f"{step}: {count:,}" + (f" ({size(sizes[step])})" if sizes[step] else "")
        for step, count in Counter(action.step for action in actions).items()
    ]
    only_copies = Counter(action.step is PruneStep.KEEP for action in actions if action.only_copy)
    totals += [f"only copies {'kept' if kept else 'removed'}: {count:,}" for kept, count in only_copies.items()]
    click.echo("; ".join(totals) or "Nothing to prune")
    if replaced := [action for action in actions if action.replaced_by_bytes is not None]:
        before = sum(action.size_bytes for action in replaced)
        after = sum(action.replaced_by_bytes or 0 for action in replaced)
        change = f"saves {size(before - after)}" if before >= after else f"takes {size(after - before)} more"
        click.echo(
            f"The deleted logs took {size(before)}, and their runs take {size(after)} in the store, which {change}."
        )
    if dry_run:
        click.echo("Nothing was changed. Add --yes to go ahead.")
    return actions
