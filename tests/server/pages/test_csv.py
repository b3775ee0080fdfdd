"""The cells of an exported table."""

import csv
import io

import numpy as np

from uimeta.server.ui.formats import NUMBER, TIME
from uimeta.server.ui.tables import Column
from uimeta.server.ui.tables.export import csv_pieces


def test_cells_are_written_as_the_standard_library_writes_them():
    columns = [
        Column("Text", str),
        Column("Number", str, NUMBER),
        Column("Array", str, NUMBER),
        Column("At", str, TIME),
    ]
    texts, numbers, whole = ['a "b", c\r\nd', None, "é;", " =1"], [1e-7, None, -3, 2.5], [0, -1, 2**63 - 1, 7]
    piece = [texts, numbers, np.array(whole), np.array([1_700_000_000_007, 1_700_000_000_999, -1, 1000])]
    times = ["2023-11-14 22:13:20.007", "2023-11-14 22:13:20.999", None, "1970-01-01 00:00:01.000"]
    rows = list(zip([*texts[:3], "' =1"], numbers, whole, times, strict=True))
    csv.writer(expected := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerows(
        [["Text", "Number", "Array", "At (UTC)"], *rows, *rows]
    )
    assert b"".join(csv_pieces(columns, [piece, piece])).decode() == expected.getvalue()
