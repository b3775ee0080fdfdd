"""The one table: sorted, filtered, searched and paged on the server, with its state in the URL."""

from uimeta.server.ui.tables.columns import Column
from uimeta.server.ui.tables.export import ColumnValues
from uimeta.server.ui.tables.selection import Filter, Selection
from uimeta.server.ui.tables.sources import ListRows, NewestFirst, RowSource, SnapshotRows
from uimeta.server.ui.tables.table import PageTable

__all__ = [
    "Column",
    "ColumnValues",
    "Filter",
    "ListRows",
    "NewestFirst",
    "PageTable",
    "RowSource",
    "Selection",
    "SnapshotRows",
]
