"""`uimeta verify`."""

from collections import Counter

import click

from uimeta.cli.options import json_option, logs_argument, option, with_settings
from uimeta.cli.reports import print_json
from uimeta.settings import Settings
from uimeta.text import printable


@click.command()
@logs_argument(required=False)
@with_settings
@option("--jobs", type=click.IntRange(1), show_default="one for each core", help="How many logs to replay at once.")
@json_option
def verify(settings: Settings, jobs: int | None, as_json: bool) -> None:
    """Check snapshots against their logs. Nothing is changed.

    Each of LOGS is replayed afresh, and every row is compared with its snapshot's. A snapshot that has no log among
    LOGS is compared with its kept events, or else checked against its checksums. The exit status is 1 if any is
    damaged, different, behind or missing.
    """
    from uimeta.model.attempt_id import AttemptId
    from uimeta.processes import usable_cores
    from uimeta.retention.verification import Verdict, verify_all

    checks = []
    for check in verify_all(settings, jobs or usable_cores()):
        checks.append(check)
        if check.message and not as_json and check.verdict not in (Verdict.RUNNING, Verdict.REMOVED):
            name = check.log or AttemptId(check.app_id or "", check.attempt_id)
            click.echo(printable(f"{check.verdict}: {name}: {check.message}"))
    if as_json:
        print_json({"snapshots": settings.snapshots, "checks": checks})
    else:
        counts = Counter(check.verdict for check in checks).most_common()
        click.echo(", ".join(f"{n:,} {verdict}" for verdict, n in counts) or f"No snapshots in {settings.snapshots}")
        if any(check.verdict is Verdict.INTACT and not check.log for check in checks):
            click.echo(
                "Only the checksums of an intact snapshot were checked: it has no kept events and no log in LOGS."
            )
    if any(check.verdict.is_fault for check in checks):
        raise SystemExit(1)
