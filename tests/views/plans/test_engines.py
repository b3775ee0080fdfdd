"""What other engines and the table formats call things. The plans here are made up from their names."""

from itertools import count, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uimeta.model.sql import MetricValue, Plan, PlanMetric, PlanNode, Spread
from uimeta.server.ui.graphs.plan import plan_dot, total_text
from uimeta.views.plans import JoinStrategy, MetricMeaning, OperatorRole, read_plan, role_of

SECOND_NS = 10**9


def chain(*steps):
    """Each step is a description and its metrics, as (name, type, total). Each reads from the next."""
    ids, nodes, values = count(), [], {}
    for description, *metrics in steps:
        name = description.partition("[")[0].strip()
        nodes.append(PlanNode(name, description, [PlanMetric(text, kind, next(ids)) for text, kind, _ in metrics]))
        for metric, (_, _, value) in zip(nodes[-1].metrics, metrics, strict=True):
            values[metric.accumulator_id] = value if isinstance(value, MetricValue) else MetricValue(value, (0,))
    return read_plan(Plan("", nodes, [(b, a) for a, b in pairwise(range(len(nodes)))]), values)


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("scan", "PhotonScan parquet,GpuScan orc ,CometNativeScan parquet,ScanTransformer parquet,GpuBatchScan"),
        ("exchange", "PhotonShuffleExchangeSink,GpuColumnarExchange,ColumnarExchange,CometColumnarExchange"),
        ("broadcast", "GpuBroadcastExchange,ColumnarBroadcastExchange,CometBroadcastExchange"),
        ("aggregate", "PhotonGroupingAgg,GpuHashAggregate,FlushableHashAggregateExecTransformer,SortAggregate"),
        ("join", "PhotonBroadcastHashJoin,ShuffledHashJoinExecTransformer,SortMergeJoin(skew=true),CometHashJoin"),
        ("wrapper", "PhotonResultStage,GpuColumnarToRow,VeloxColumnarToRow,RowToVeloxColumnar,ColumnarToRow"),
        ("write", "Execute MergeIntoCommand,ReplaceData,Execute GpuInsertIntoHadoopFsRelationCommand"),
        ("other", "WindowGroupLimit,Execute CreateViewCommand,Expand"),
    ],
)
def test_an_operator_has_its_role_in_any_engine(role, names):
    assert {role_of(name) for name in names.split(",")} == {OperatorRole(role)}


def test_photons_own_time_is_its_exclusive_time_or_what_its_input_leaves():
    sink, project, scan = chain(
        ("PhotonShuffleExchangeSink", ("cumulative time", "nsTiming", 12 * SECOND_NS), ("exclusive time", "timing", 7)),
        ("PhotonProject", ("cumulative time total (min, med, max)", "nsTiming", 11 * SECOND_NS)),
        ("PhotonScan parquet", ("cumulative time", "nsTiming", 10 * SECOND_NS)),
    )
    assert (sink.time_ms, project.time_ms, scan.time_ms) == (7, 1000, 10_000)


def test_the_time_that_a_gpu_operator_waits_for_its_input_is_not_its_own():
    [join] = chain(("GpuShuffledHashJoin", ("stream time", "nsTiming", 9 * SECOND_NS), ("join time", "timing", 20)))
    assert (join.timing.name, join.time_ms, join.join.strategy) == ("join time", 20, JoinStrategy.SHUFFLED_HASH)


@pytest.mark.parametrize(
    "names",
    [
        ["num bytes spilled to disk due to memory pressure"],
        ["bytes spilled to disk"],
        ["Total spilled bytes"],
        ["bytes written for spilling of hash build", "bytes written for spilling of hash probe"],
    ],
)
def test_spill_is_found_under_each_engines_name(names):
    [operator] = chain(("Sort", *((name, "size", 100) for name in names)))
    assert operator.total(MetricMeaning.SPILL_BYTES) == 100 * len(names)


def test_databricks_metric_types_are_numbers_and_a_maximum_is_not_summed():
    spread = MetricValue(1600, (0,), Spread(100, 200, 300, None))
    plan = chain(("PhotonScan parquet", ("most", "maximum", spread), ("least", "minimum", spread), ("n", "count", 3)))
    assert list(map(total_text, plan[0].metrics)) == ["300", "100", "3"]
    assert "unknown" not in "".join(plan_dot(plan))


def test_an_iceberg_scan_has_its_table_filters_and_files():
    [scan] = chain(
        (
            "BatchScan c.db.t[id#1L] c.db.t (branch=null) [filters=id IS NOT NULL, id > 5, groupedBy=]",
            ("number of result data files", "v2Custom_ResultDataFiles", 12),
            ("total data file size (bytes)", "v2Custom_TotalDataFileSize", 2048),
        )
    )
    relation = scan.relation
    assert (relation.table, relation.format) == ("c.db.t", "iceberg")
    assert relation.pushed_filters == ("id IS NOT NULL", "id > 5")
    assert (scan.total(MetricMeaning.FILES_READ), total_text(scan.metric(MetricMeaning.BYTES_READ))) == (12, "2.0 KiB")


@pytest.mark.parametrize(("index", "table_format"), [("PreparedDeltaFileIndex", "delta"), ("HoodieFileIndex", "hudi")])
def test_a_table_format_is_told_by_its_file_index(index, table_format):
    [scan] = chain((f"Scan parquet db.t[id#1] Format: Parquet, Location: {index}(1 paths)[s3://b/t], ReadSchema: x",))
    assert (scan.relation.table, scan.relation.path, scan.relation.format) == ("db.t", "s3://b/t", table_format)


_PIECES = ["[", "]", "(", ")", ", ", " ", "Location: ", "X", "...", "keys=[", "ReadSchema: ", "[filters=", "#1", "\n"]


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(["Scan ", "SortMergeJoin", "Window", "AppendData", "MapInPandas"]),
    st.lists(st.sampled_from(_PIECES)),
)
def test_any_description_can_be_read(name, pieces):
    [operator] = read_plan(Plan("", [PlanNode(name, name + "".join(pieces), [])]), {})
    assert (operator.relation is None) == (operator.role not in (OperatorRole.SCAN, OperatorRole.WRITE))
    assert all(isinstance(text, str) for text in (*operator.keys, *operator.functions, operator.summary))
