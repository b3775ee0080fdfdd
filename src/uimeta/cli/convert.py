"""`uimeta convert`."""

from collections import Counter
from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

import click

from uimeta.cli.options import (
    json_option,
    keep_events_option,
    logs_argument,
    option,
    pairs_option,
    typed_only,
    with_settings,
)
from uimeta.cli.progress import progress_bar
from uimeta.cli.reports import print_json
from uimeta.settings import Settings
from uimeta.text import counted, percent, printable, size

if TYPE_CHECKING:
    from uimeta.eventlog import EventLog
    from uimeta.ingest.convert import Refresh, Report

    # The logs that have just been finished, and the bytes read so far of those under way.
    Steps = Generator[tuple[list[tuple[EventLog, Report]], float], None, None]


@click.command()
@logs_argument(required=False)
@with_settings
@option(
    "--jobs",
    type=click.IntRange(1),
    show_default="one for each core",
    help="How many logs to convert at once. With --master, how many tasks to keep submitted (default 200).",
)
@option(
    "--refresh",
    is_flag=True,
    help="Also redo every snapshot that an older release, or other --redact or --index-property values, made.",
)
@click.option(
    "--unmask",
    is_flag=True,
    callback=typed_only,
    help="With --refresh, drop the --redact patterns that were given earlier but not now, and show what they hid.",
)
@keep_events_option
@click.option("--restore", is_flag=True, callback=typed_only, help="Also convert logs whose snapshots were pruned.")
@option("--master", metavar="URL", help="Convert on the executors of this Spark master, such as yarn.")
@pairs_option("--conf", "spark_properties", help="A Spark property, for --master.")
@json_option
def convert(
    settings: Settings,
    jobs: int | None,
    refresh: bool,
    restore: bool,
    master: str | None,
    spark_properties: dict[str, str],
    as_json: bool,
) -> None:
    """Turn event logs into snapshots.

    LOGS are event logs or directories of them, as paths or URLs. Logs whose snapshots are up to date are passed over,
    so an interrupted run goes on where it stopped. The exit status is 1 if any log could not be converted.

    With --refresh, LOGS may be left out. A snapshot whose log is not among them is replayed from its kept events, or
    else redacted itself, which cannot be undone.
    """
    from uimeta.ingest.convert import Refresh, Report, Status
    from uimeta.processes import usable_cores
    from uimeta.repository.backlog import list_logs

    if not (settings.logs or refresh):
        raise click.UsageError("Missing argument 'LOGS...'.")
    if settings.unmask and not refresh:
        raise click.UsageError("--unmask needs --refresh")
    level = Refresh.RULES if refresh else Refresh.NONE
    logs, unreadable = list_logs(settings)
    sizes = {log.url: log.stored_bytes for log in logs}
    reports = [
        Report(file.url, Status.SKIPPED if file.in_progress else Status.FAILED, str(file)) for file in unreadable
    ]
    if restore:
        from uimeta.retention import restoring

        reports += restoring.restore(settings, logs, usable_cores() if master or not jobs else jobs)
        restored = {report.url for report in reports}
        logs = [log for log in logs if log.url not in restored]
    if master:
        reports += _with_progress(_on_spark(settings, logs, jobs, level, master, spark_properties), logs)
    elif len(logs) == 1:
        reports.append(_in_this_process(settings, logs[0], level))
    else:
        reports += _with_progress(_on_this_machine(settings, logs, jobs or usable_cores(), level), logs)
    if refresh:
        reports = _with_stored_snapshots(reports, settings, usable_cores() if master or not jobs else jobs)
    (_print_json if as_json else _print_summary)(reports, sizes, settings)
    if any(report.status.is_failure for report in reports):
        raise SystemExit(1)


def _with_stored_snapshots(reports: "list[Report]", settings: Settings, jobs: int) -> "list[Report]":
    """Refresh the snapshots that the logs did not, and return the reports of both."""
    from uimeta.ingest.convert import Status
    from uimeta.repository import Repository
    from uimeta.repository.refreshing import refresh_snapshots

    refreshed = list(refresh_snapshots(Repository(settings), jobs))
    urls = {report.url for report in refreshed}
    return [report for report in reports if not (report.status is Status.SKIPPED and report.url in urls)] + refreshed


def _in_this_process(settings: Settings, log: "EventLog", refresh: "Refresh") -> "Report":
    """A worker would double the time to start, and there is no other log for it to protect."""
    from uimeta.repository import Repository

    with progress_bar(1, log.size) as show:
        return Repository(settings).conversions.convert_alone(log, refresh, partial(show, 0))


def _on_this_machine(settings: Settings, logs: "list[EventLog]", jobs: int, refresh: "Refresh") -> "Steps":
    from uimeta.repository import Repository
    from uimeta.repository.backlog import work_through
    from uimeta.repository.workers import Workers

    with closing(Workers(jobs)) as workers:
        yield from work_through(Repository(settings, workers=workers), logs, jobs, refresh)


def _on_spark(
    settings: Settings,
    logs: "list[EventLog]",
    jobs: int | None,
    refresh: "Refresh",
    master: str,
    properties: dict[str, str],
) -> "Steps":
    from uimeta.repository import Repository
    from uimeta.repository.cluster import DEFAULT_BATCHES_AT_ONCE, convert_on_spark, spark_context

    with spark_context(master, properties) as context:
        for finished in convert_on_spark(context, Repository(settings), logs, jobs or DEFAULT_BATCHES_AT_ONCE, refresh):
            yield [finished], 0


def _with_progress(steps: "Steps", logs: "list[EventLog]") -> "list[Report]":
    reports, done_bytes = [], 0
    with closing(steps), progress_bar(len(logs), sum(log.size for log in logs)) as show:
        for finished, running_bytes in steps:
            reports += [report for _, report in finished]
            done_bytes += sum(log.size for log, _ in finished)
            show(len(reports), done_bytes + running_bytes)
    return reports


def _print_json(reports: "list[Report]", log_sizes: dict[str, int], settings: Settings) -> None:
    rows = [
        {
            "log": report.url,
            "status": report.status,
            "message": report.message or None,
            "app_id": report.entry and report.entry.attempt.app_id,
            "attempt_id": report.entry and report.entry.attempt.attempt_id,
            "log_bytes": log_sizes.get(report.url),
            "snapshot_bytes": report.entry and report.entry.stored_bytes,
            "kept_events_bytes": report.kept_bytes,
            "skipped": report.damage.count if report.damage else 0,
        }
        for report in reports
    ]
    print_json({"snapshots": settings.snapshots, "logs": rows})


def _print_summary(reports: "list[Report]", log_sizes: dict[str, int], settings: Settings) -> None:
    for report in reports:
        if report.message:
            click.echo(printable(f"{report.status}: {report.message}"), err=True)
        if damage := report.damage:
            first = damage.first[0]
            more = f", and {damage.count - 1:,} more" if damage.count > 1 else ""
            click.echo(printable(f"damaged: {report.url}: skipped {first.where} ({first.reason}){more}"), err=True)
    counts = Counter(report.status for report in reports)
    click.echo(
        ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
        or ("No logs found" if settings.logs else "No snapshot needed a change")
    )
    with_logs = [report for report in reports if report.url in log_sizes]
    if stored := [(log_sizes[report.url], report.entry.stored_bytes) for report in with_logs if report.entry]:
        log_bytes, snapshot_bytes = map(sum, zip(*stored, strict=True))
        click.echo(f"{size(log_bytes)} of logs are {size(snapshot_bytes)} of snapshots in {settings.snapshots}")
    kept = [
        (log_sizes[report.url], report.entry.stored_bytes, report.kept_bytes)
        for report in with_logs
        if report.entry and report.kept_bytes
    ]
    if kept:
        click.echo(_room_saved(len(kept), *map(sum, zip(*kept, strict=True))))


def _room_saved(logs: int, log_bytes: int, snapshot_bytes: int, kept_bytes: int) -> str:
    stored_bytes = snapshot_bytes + kept_bytes
    kept = (
        f"The events of {counted(logs, 'log')} are kept in {size(kept_bytes)}, or {size(stored_bytes)} with snapshots"
    )
    if stored_bytes >= log_bytes:
        return f"{kept}. That saves no room: the logs take {size(log_bytes)}"
    saved = log_bytes - stored_bytes
    return f"{kept}. That is {size(saved)} ({percent(saved / log_bytes)}) less than the logs, which were not deleted"
