"""How core-hours, GiB-hours and money are shown."""

import numpy as np

from uimeta.server.ui.formats import NUMBER, Kind
from uimeta.settings import Settings
from uimeta.text import MISSING


def _amount(value: float | None) -> str:
    """A short run costs a tiny amount, so one below 1 keeps three digits."""
    if value is None:
        return MISSING
    if value >= 1:
        return f"{value:,.0f}" if value >= 1000 else f"{value:.2f}"
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


AMOUNT = Kind(_amount, NUMBER.parse, example="1.5")


def cost_measure(settings: Settings) -> tuple[str, Kind]:
    """Return the title and kind of what runs are ranked by: money, or core-hours where no price is configured."""
    return ("Cost", _money_kind(settings.currency)) if settings.has_prices else ("Core-hours", AMOUNT)


def _money_kind(currency: str) -> Kind:
    def show(value: float | None) -> str:
        if value is None:
            return MISSING
        return f"{f'{value:,.2f}' if value >= 0.1 else _amount(value)} {currency}"

    return Kind(show, NUMBER.parse, currency, "1.5")
