"""Filtering, sorting and paging the catalog."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from uimeta.catalog.index import CatalogIndex
from uimeta.catalog.part import CatalogPart
from uimeta.catalog.query import CatalogQuery, SearchResult, SearchWord, Sort
from uimeta.catalog.schema import within
from uimeta.columns import Ints, Mask
from uimeta.model.application import Outcome
from uimeta.snapshot.entry import PREVIEW_SEQUENCE
from uimeta.views.time_search import where_time_shows

_SEARCHED_TEXTS = ("user", "queue", "namespace", "tags", "cause", "name", "app_id", "property_values")


def search(index: CatalogIndex, query: CatalogQuery) -> SearchResult:
    """Returns a page of matches. Each part offers its own first rows, and only those are compared across parts."""
    offset = max(query.offset, 0)
    wanted = offset + max(query.limit, 0)
    total, offers = 0, []
    for part, span in zip(index.parts.values(), index.spans.values(), strict=True):
        matches = index.listed[span]
        for condition in _conditions(part, query):
            if not (matches := matches & condition).any():
                break
        rows = np.flatnonzero(matches)
        total += len(rows)
        if len(rows) and wanted > offset:
            rows, keys = _first_rows(part, rows, query, wanted)
            ties = [part.numbers[name][rows] for name in ("since_ms", "attempt_hash")]
            offers.append(pa.record_batch([keys, *ties, rows + span.start], ["key", "start", "hash", "row"]))
    if not offers:
        return SearchResult([], total)
    ordered = pa.Table.from_batches(offers).combine_chunks()
    ordered = ordered.sort_by(
        [("key", "descending" if query.descending else "ascending"), ("start", "descending"), ("hash", "ascending")]
    )
    return SearchResult(list(index.entries(ordered["row"].to_numpy()[offset:wanted])), total)


def _conditions(part: CatalogPart, query: CatalogQuery) -> Iterator[Mask]:
    """Yields a mask for each condition. The cheapest come first, since the search stops when no row remains."""
    for name, low, high in (
        ("since_ms", query.min_start_ms, query.max_start_ms),
        ("end_ms", query.min_end_ms, query.max_end_ms),
        ("duration_ms", query.min_duration_ms, query.max_duration_ms),
    ):
        if low is not None or high is not None:
            yield within(part.numbers[name], low, high)
    if query.min_end_ms is not None or query.max_end_ms is not None:
        yield part.numbers["completed"]
    if query.after:
        starts, (start_ms, attempt_hash) = part.numbers["since_ms"], query.after
        yield (starts < start_ms) | ((starts == start_ms) & (part.numbers["attempt_hash"] > attempt_hash))
    if query.completed is not None:
        yield part.numbers["completed"] == query.completed
    if query.outcomes:
        yield _with_outcome(part, query, query.outcomes)
    equal = {"user": query.user, "queue": query.queue, "namespace": query.namespace, "tags": query.tag}
    yield from (part.having(name, [value], query.any_case) for name, value in equal.items() if value is not None)
    names, values = part.texts["property_names"], part.texts["property_values"]
    for name, value in query.properties.items():
        yield names.rows(names.among([name]) & values.among([value], query.any_case))
    contained = {"name": query.name, "source_location": query.source_location}
    yield from (part.texts[name].containing(text) for name, text in contained.items() if text)
    for word in [*(SearchWord(text, _SEARCHED_TEXTS) for text in dict.fromkeys(query.text.split())), *query.words]:
        yield np.logical_or.reduce(list(_places_of(word, part, query)))


def _places_of(word: SearchWord, part: CatalogPart, query: CatalogQuery) -> Iterator[Mask]:
    """Yields, for each place in which the word may occur, the rows that have it there."""
    yield from (part.texts[name].containing(word.text) for name in word.columns)
    yield from (where_time_shows(part.numbers[name], word.zone, word.text) for name in word.times)
    yield from (within(part.numbers[name], *bounds) for name, bounds in word.ranges.items())
    if word.properties:
        yield part.texts["property_values"].containing(word.text, part.texts["property_names"].among(word.properties))
    if word.outcomes:
        yield _with_outcome(part, query, word.outcomes)


def _with_outcome(part: CatalogPart, query: CatalogQuery, outcomes: Collection[Outcome]) -> Mask:
    matches = np.where(_silent(part, query), Outcome.SILENT in outcomes, part.having("outcome", outcomes))
    return matches & ~_previews(part)


def _previews(part: CatalogPart) -> Mask:
    return within(part.numbers["sequence"], None, PREVIEW_SEQUENCE)


def _silent(part: CatalogPart, query: CatalogQuery) -> Mask:
    quiet = within(part.numbers["last_activity_ms"], None, query.silent_before_ms - 1)
    return quiet & part.having("outcome", [Outcome.RUNNING])


def _first_rows(part: CatalogPart, rows: Ints, query: CatalogQuery, count: int) -> tuple[Ints, Any]:
    """Returns the first of these rows in the query's order, and the keys that compare them with other parts' rows."""
    if query.sort is Sort.COST:
        costs = part.core_hours * query.cost_weights[0] + part.memory_gib_hours * query.cost_weights[1]
        # The bits of numbers that are not negative sort as the numbers do.
        rows = _smallest(rows, costs[rows].clip(0).view(np.int32), count, query.descending)
        return rows, costs[rows]
    if query.sort in part.numbers:
        keys = part.numbers[query.sort]
        rows = _smallest(rows, keys[rows], count, query.descending)
        return rows, keys[rows]
    texts = part.texts[query.sort]
    labels, codes, ranks = texts.labels, texts.codes, texts.ranks
    if query.sort is Sort.OUTCOME:
        labels = pa.concat_arrays([labels, pa.array([Outcome.SILENT, ""])])
        codes = np.select(
            [_previews(part), _silent(part, query)], [len(labels) - 1, len(labels) - 2], codes.astype(int)
        )
        ranks = np.array(pc.rank(labels), np.int32)
    rows = _smallest(rows, ranks[codes[rows]], count, query.descending)
    return rows, pc.utf8_lower(labels.take(codes[rows]))


def _smallest(rows: Ints, keys: NDArray[Any], count: int, reverse: bool) -> Ints:
    """Returns the rows with the smallest keys, in no order. Among equal keys, the earlier rows win."""
    if len(rows) <= count:
        return rows
    keys = ~keys if reverse else keys
    threshold = np.partition(keys, count - 1)[count - 1]
    return np.concatenate([rows[keys < threshold], rows[keys == threshold]])[:count]
