"""Follows the attempt as a whole: its identity, times and settings."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from hashlib import sha256
from threading import Lock

import msgspec
from cachetools import LRUCache, cached

from uimeta.events.core import ApplicationEnd, ApplicationStart, DriverExit, EnvironmentUpdate, LogStart
from uimeta.model.application import Acls, Attempt
from uimeta.model.environment import ENVIRONMENT, Environment
from uimeta.model.launch import listed_properties
from uimeta.redaction import ApplicationRules, Redactor
from uimeta.replay.tracker import Context, Tracker

# An attempt's summary is part of every list of applications, which one log must not weigh down.
MAX_LISTED_LENGTH = 10_000
MAX_ACL_LENGTH = 1_000_000
_REMEMBERED_BYTES = 4 << 20

_Mask = Callable[[Redactor, Mapping[str, str]], dict[str, str]]


class ApplicationState(msgspec.Struct):
    attempt: Attempt = msgspec.field(default_factory=lambda: Attempt(app_id=""))
    rules: ApplicationRules | None = None


class ApplicationTracker(Tracker[ApplicationState]):
    state_type = ApplicationState

    def __init__(self, context: Context, state: ApplicationState, indexed_properties: Sequence[str]) -> None:
        super().__init__(context, state)
        self._indexed_properties = indexed_properties
        # This spares the start event the decoding of what has just been stored.
        self._environment: Environment | None = None
        context.redactor = Redactor(context.redactor.patterns, state.rules)

    def on_log_start(self, event: LogStart) -> None:
        self.state.attempt.spark_version = event.spark_version[:MAX_LISTED_LENGTH]

    def on_start(self, event: ApplicationStart) -> None:
        attempt = self.state.attempt
        attempt.app_id = event.app_id or attempt.app_id
        attempt.attempt_id = event.attempt_id
        attempt.name = self.context.redactor.text(event.app_name)[:MAX_LISTED_LENGTH]
        attempt.user = event.user[:MAX_LISTED_LENGTH]
        attempt.start_ms = event.time_ms
        self.shared.start_clock(event.time_ms)
        self._list_properties(self._environment or self.sink.get(ENVIRONMENT) or Environment())

    def on_end(self, event: ApplicationEnd) -> None:
        attempt = self.state.attempt
        attempt.end_ms, attempt.exit_code, attempt.completed = event.time_ms, event.exit_code, True

    def on_driver_exit(self, event: DriverExit) -> None:
        if not (attempt := self.state.attempt).completed:
            attempt.end_ms, attempt.completed = event.time_ms, True

    def on_environment(self, event: EnvironmentUpdate) -> None:
        attempt, spark = self.state.attempt, _sorted(event.spark_properties)
        # As in Spark, the first environment decides who may view the application. It is read before redaction,
        # which would spoil a list with a name such as `token-team` in it.
        if attempt.acls is None:
            attempt.acls = Acls(
                users=_names(spark, "spark.ui.view.acls", "spark.admin.acls"),
                groups=_names(spark, "spark.ui.view.acls.groups", "spark.admin.acls.groups"),
            )
            self.learn_secrets(event)
        redactor, text = self.context.redactor, self.context.redactor.text
        environment = self._environment = Environment(
            jvm={name: text(value) for name, value in _sorted(event.jvm_information).items()},
            spark=redactor.properties(spark),
            hadoop=_shared_section(event.hadoop_properties, redactor, Redactor.properties),
            system=redactor.properties(_sorted(event.system_properties)),
            metrics=redactor.properties(_sorted(event.metrics_properties)),
            classpath=_shared_section(event.classpath_entries, redactor, Redactor.texts),
        )
        self.sink.put(ENVIRONMENT, 0, environment)
        settings = {key: value[:MAX_LISTED_LENGTH] for key, value in environment.spark.items()}
        # These stand in where the start event is damaged.
        attempt.app_id = attempt.app_id or spark.get("spark.app.id", "")
        attempt.start_ms = event.implied_start.time_ms if attempt.start_ms < 0 else attempt.start_ms
        attempt.name = attempt.name or settings.get("spark.app.name", "")
        attempt.queue = settings.get("spark.yarn.queue")
        attempt.namespace = settings.get("spark.kubernetes.namespace")
        attempt.tags = _names(settings, "spark.yarn.tags")
        self._list_properties(environment)

    def _list_properties(self, environment: Environment) -> None:
        self.state.attempt.properties = catalog_properties(self.state.attempt, environment, self._indexed_properties)

    def learn_secrets(self, event: EnvironmentUpdate) -> None:
        self.context.redactor = self.context.redactor.for_application(event.spark_properties)
        self.state.rules = self.context.redactor.rules


def catalog_properties(attempt: Attempt, environment: Environment, names: Sequence[str]) -> dict[str, str]:
    listed = listed_properties(names, attempt.name, attempt.app_id, environment.spark, environment.system)
    return {name: value[:MAX_LISTED_LENGTH] for name, value in listed.items()}


def _shared_section(section: Mapping[str, str | None], redactor: Redactor, mask: _Mask) -> dict[str, str]:
    """Return a section sorted and masked. Runs on one cluster repeat it, and it is a tenth of a small log's work."""
    # A pattern has a time allowance and a record of its problems, both for this application alone.
    if redactor.has_patterns:
        return mask(redactor, _sorted(section))
    return _remembered_section(section, redactor, mask)


def _section_key(section: Mapping[str, str | None], redactor: Redactor, mask: _Mask) -> Hashable:
    # Tenants share a worker, so the hash must be one for which nobody can make a collision.
    return mask, sha256(msgspec.msgpack.encode((section, redactor.learned))).digest()


@cached(
    LRUCache(_REMEMBERED_BYTES, lambda section: 1000 + 3 * len(msgspec.msgpack.encode(section))), _section_key, Lock()
)
def _remembered_section(section: Mapping[str, str | None], redactor: Redactor, mask: _Mask) -> dict[str, str]:
    return mask(redactor, _sorted(section))


def _sorted(properties: Mapping[str, str | None]) -> dict[str, str]:
    return {key: properties[key] or "" for key in sorted(properties)}


def _names(properties: Mapping[str, str], *keys: str) -> list[str]:
    # Only whole names are kept, since part of one could be someone else's.
    lists = [f"{properties.get(key, '')},"[: MAX_ACL_LENGTH + 1].split(",")[:-1] for key in keys]
    return [name for names in lists for name in map(str.strip, names) if name]
