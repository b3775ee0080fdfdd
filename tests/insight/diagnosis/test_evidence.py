"""A finding's figures are those of the page that it links to."""

import pytest

from testing.logs.simulation import MIB, Cluster


def evidence(diagnosis_of, kind, seconds, mib, hosts=12):
    def alter(task):
        return {"ms": 1000 * seconds[task["index"]], "size": MIB * mib[task["index"]], "gc_ms": 0}

    diagnosis = diagnosis_of(Cluster(hosts, 1).stage(1, 1).stage(len(seconds), alter=alter).end())
    return next(finding.evidence for finding in diagnosis.findings if finding.kind == kind)


@pytest.mark.parametrize(
    ("seconds", "ending"),
    [
        ([20, 21, 22, 400], "the median of the stage's 4 tasks that was 22.0 s and 230,686."),
        ([20, 21, 400], "the median of the stage's 3 tasks that was 21.0 s and 220,200."),
        ([20, 400], "the stage's other task that was 20.0 s and 209,715."),
        ([20, 21, 390, 400], "half of the stage's 4 tasks that was at most 21.0 s and 220,200."),
    ],
)
def test_a_skewed_task_is_compared_with_sparks_median_unless_that_is_skewed_too(diagnosis_of, seconds, ending):
    assert evidence(diagnosis_of, "skew", seconds, seconds).endswith(f"; for {ending}")


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        ([20, 21, 22, 400], "the median of the stage's 4 tasks took 22.0 s."),
        ([20, 400], "the stage's other task took 20.0 s."),
        ([20, 21, 390, 400], "half of the stage's 4 tasks took at most 21.0 s."),
    ],
)
def test_a_straggler_is_compared_with_sparks_median_unless_that_straggles_too(diagnosis_of, seconds, words):
    assert words in evidence(diagnosis_of, "straggler", seconds, [20] * len(seconds))


def test_tiny_tasks_have_sparks_median(diagnosis_of):
    assert "took 30 ms" in evidence(diagnosis_of, "tiny-tasks", [0.02, 0.03] * 200, [0.01] * 400, hosts=1)


def test_large_partitions_have_sparks_median(diagnosis_of):
    assert "600.0 MiB each" in evidence(diagnosis_of, "large-partitions", [300] * 8, [500, 600] * 4)
