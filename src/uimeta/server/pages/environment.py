"""An attempt's settings."""

import re

from markupsafe import Markup
from starlette.responses import Response

from uimeta.server.ui.html import expandable
from uimeta.server.ui.page import AttemptPage
from uimeta.server.ui.replies import Reply, attachment
from uimeta.server.ui.routing import Pages
from uimeta.server.ui.tables import Column
from uimeta.views.settings import EffectiveSettings
from uimeta.views.settings.automatic import is_automatic

pages = Pages()
TAB = pages.tab("Environment", "/environment/", 50)

Property = tuple[str, str]

_MAX_SHOWN_LENGTH = 20_000
_SPARK_PAGE_SIZE = 500
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\f": "\\f"})


def _value(row: Property) -> Markup:
    return expandable(row[1], max_length=_MAX_SHOWN_LENGTH)


def _columns(name: str = "Name", value: str = "Value") -> list[Column[Property]]:
    return [Column(name, lambda row: row[0], wide=True), Column(value, lambda row: row[1], cell=_value, wide=True)]


def _spark_columns(settings: EffectiveSettings) -> list[Column[Property]]:
    def origin(row: Property) -> str:
        return "Default" if settings.is_default(row[0]) else "Automatic" if is_automatic(*row) else "Changed"

    version = ".".join(map(str, settings.version))
    return [
        *_columns(),
        Column(
            "Default value",
            lambda row: settings.default(row[0]),
            cell=lambda row: expandable(settings.default(row[0])),
            help=f"What {f'Spark {version}' if version else 'Spark'} uses when the property is not set, if known.",
        ),
        Column(
            "Setting",
            origin,
            choices=["Changed", "Default", "Automatic"],
            help="Changed means set to something other than a known default. Automatic ones were set by Spark itself.",
        ),
    ]


@pages.attempt("/environment/", TAB)
def environment(page: AttemptPage) -> Reply | Response:
    environment = page.app.environment()
    sections = [
        ("Hadoop properties", "hadoop", _columns(), environment.hadoop),
        ("System properties", "system", _columns(), environment.system),
        ("Metrics properties", "metrics", _columns(), environment.metrics),
        ("Classpath entries", "classpath", _columns("Resource", "Source"), environment.classpath),
    ]
    return page.render(
        "environment.html",
        runtime=environment.jvm,
        spark=page.table(
            "spark",
            _spark_columns(EffectiveSettings.of(page.app)),
            environment.spark.items(),
            "Name",
            page_size=_SPARK_PAGE_SIZE,
        ),
        profiles=page.app.resource_profiles(),
        sections=[(title, page.table(tag, columns, rows.items())) for title, tag, columns, rows in sections],
    )


@pages.attempt("/environment/spark-defaults.conf")
def properties_file(page: AttemptPage) -> Reply:
    """Return the settings as Java properties, escaped so that no name or value can start another property."""
    lines = (
        re.sub(r"[ =:#!]", r"\\\g<0>", name.translate(_ESCAPES)) + f"={value.translate(_ESCAPES)}\n"
        for name, value in page.app.spark_properties.items()
    )
    return Reply.of("".join(lines), "text/plain", headers=attachment(f"{page.app.attempt.app_id}-spark-defaults.conf"))
