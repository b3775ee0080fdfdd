"""What each release of Spark declares about its settings. `python -m tests.views.spark_defaults` writes the data."""

from functools import cache
from pathlib import Path

import msgspec

# A version has a major and a minor number. It is empty where the log names none, and the oldest defaults then hold.
SparkVersion = tuple[int, ...]

# Spark still reads these older names. Each comes with the release that brought the present one.
_RENAMED: dict[str, tuple[str, SparkVersion]] = {
    "spark.executor.memoryOverhead": ("spark.yarn.executor.memoryOverhead", (2, 3)),
    "spark.driver.memoryOverhead": ("spark.yarn.driver.memoryOverhead", (2, 3)),
    "spark.excludeOnFailure.enabled": ("spark.blacklist.enabled", (3, 1)),
}


class Declaration(msgspec.Struct, frozen=True):
    """One setting, as Spark declares it."""

    since: SparkVersion = ()
    # The default changed in these releases, to these values. None stands for one that is not a constant,
    # and `$` with a name for the value of that setting.
    defaults: list[tuple[SparkVersion, str | None]] = []
    aliases: list[str] = []

    def exists_in(self, version: SparkVersion) -> bool:
        return not version or version >= self.since

    def default_in(self, version: SparkVersion) -> str | None:
        if not self.exists_in(version) or not self.defaults:
            return None
        return next((text for release, text in reversed(self.defaults) if release <= version), self.defaults[0][1])


@cache
def _declarations() -> dict[str, Declaration]:
    data = Path(__file__).with_name("spark_defaults.json").read_bytes()
    return msgspec.json.decode(data, type=dict[str, Declaration])


def declaration(key: str) -> Declaration:
    """Return what Spark declares about a setting. The declaration of an unknown one, as a plugin's, is empty."""
    return _declarations().get(key) or Declaration()


def name_in(key: str, version: SparkVersion) -> str:
    """Return the name under which this version reads a setting."""
    old_name, renamed_in = _RENAMED.get(key, (key, ()))
    return key if version >= renamed_in else old_name


def names_in(key: str, version: SparkVersion) -> list[str]:
    """Return every name under which this version reads a setting, the one that wins first."""
    # A log that names no version may be of any, so the present name counts there too.
    return [name_in(key, version) if version else key, *declaration(key).aliases, *_RENAMED.get(key, ())[:1]]
