import pytest

from testing.logs import events as e
from testing.logs.simulation import Cluster
from testing.support import converted, write_events
from uimeta.insight.diagnosis.wording import occurrences

FETCH_FAILURE = (
    "Job aborted due to stage failure: ResultStage 0 has failed the maximum allowable number of times: 4. Most recent "
    "failure reason: org.apache.spark.shuffle.FetchFailedException\nCaused by: java.net.ConnectException: refused"
)


def failed_task(task_id, text):
    start, end = e.task(task_id, "ExceptionFailure", index=0)
    end["Task End Reason"]["Full Stack Trace"] = text
    end["Task Info"]["Finish Time"] += task_id
    return start, end


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        (
            "Container killed by YARN for exceeding physical memory limits. 9.3 GB of 9.3 GB physical memory used.",
            "Executor 1 was killed for exceeding its memory limit: Container killed by YARN",
        ),
        (
            "\nThe executor with id 1 exited with exit code 137(SIGKILL, possible container OOM).\n"
            "\t termination reason: OOMKilled",
            "Executor 1 was killed for exceeding its memory limit: The executor with id 1",
        ),
        ("Command exited with code 52", "Executor 1 ran out of memory"),
        ("Executor heartbeat timed out after 137000 ms", "Executor 1 was lost: Executor heartbeat"),
        ("Executor killed by driver.", "java.net.ConnectException: refused"),
        ("Container c_1 exited from explicit termination request.", "java.net.ConnectException: refused"),
    ],
)
def test_fetch_failures_are_traced_to_the_executor_that_died(diagnosis_of, tmp_path, reason, cause):
    events = e.failed_run(e.executor_removed() | {"Removed Reason": reason}, error=FETCH_FAILURE)
    diagnosis = diagnosis_of(events)
    assert diagnosis.cause.startswith(cause)
    assert diagnosis.errors[0].message == diagnosis.cause
    listed = converted(write_events(tmp_path / "log", events), tmp_path / "snapshots").entry.attempt
    assert listed.cause == diagnosis.cause


def test_a_lost_executor_is_not_blamed_for_an_exception(diagnosis_of):
    lost = e.executor_removed() | {"Removed Reason": "Command exited with code 137"}
    diagnosis = diagnosis_of(e.failed_run(lost, *failed_task(0, "x.BadRow: 7"), error="x.BadRow: 7"))
    assert [error.message[:11] for error in diagnosis.errors] == ["x.BadRow: 7", "Executor 1 "]


def test_the_heap_error_comes_before_the_shutdown_that_it_caused(diagnosis_of):
    heap = "java.lang.OutOfMemoryError: Java heap space"
    events = e.failed_run(*failed_task(0, heap), error="Job 0 cancelled because SparkContext was shut down")
    diagnosis = diagnosis_of(events)
    assert [(error.message == heap, error.symptom) for error in diagnosis.errors] == [(True, False), (False, True)]
    assert "spark.executor.memory=2g" in diagnosis.errors[0].change


def test_a_retry_that_trips_over_the_first_attempts_file_is_not_the_cause(diagnosis_of):
    first, leftover = "x.Timeout: no answer", "org.apache.hadoop.fs.FileAlreadyExistsException: /out/part-0"
    assert diagnosis_of(e.failed_run(*failed_task(0, first), *failed_task(1, leftover), error=leftover)).cause == first


def test_errors_that_differ_in_their_particulars_are_one_group(diagnosis_of):
    def fail(task):
        index = task["index"]
        texts = [f"x.Missing: no key '{'k' * index}' in /data/{index}.json", f"x.Timeout: call {index} took too long"]
        return not task["attempt"] and index < 15 and {"error": texts[index % 3 == 0]}

    diagnosis = diagnosis_of(Cluster().stage(alter=fail).end())
    assert sorted((error.message[:9], error.count) for error in diagnosis.errors) == [
        ("x.Missing", 10),
        ("x.Timeout", 5),
    ]
    assert diagnosis.cause is None


def test_a_group_links_to_the_task_that_ended_the_job_and_not_to_one_that_was_retried(diagnosis_of):
    error = "x.Timeout: no answer"
    retried, fatal = failed_task(0, error), failed_task(1, error)
    for event in fatal:
        event["Stage ID"] = 1
    stages = [e.stage_info(0), e.stage_info(1)]
    aborted = f"Job aborted due to stage failure: Lost task 0.3 in stage 1.0 (TID 1) (node executor 1): {error}"
    work = [e.job_start(0, stages), e.submitted(0), e.submitted(1), *retried, *fatal, e.job_end(0, aborted)]
    for later in ([], [e.job_start(1, [e.stage_info(2)]), e.job_end(1)]):
        [group] = diagnosis_of([e.app_start(), *work, *later, e.app_end()]).errors
        assert (group.count, group.ended_work) == (2, True)
        assert group.link == "/stages/stage/?id=1&attempt=0&task.filter=ID%3D1#task"


@pytest.mark.parametrize(("executor", "place"), [("driver", "in the driver on host"), ("1", "on executor 1 of host")])
def test_an_error_says_where_it_was_thrown(diagnosis_of, executor, place):
    start, end = e.task(0, "ExceptionFailure", executor_id=executor)
    stage = e.stage_info(0, 1)
    submitted = {"Event": "SparkListenerStageSubmitted", "Stage Info": stage}
    (error,) = diagnosis_of([e.app_start(), e.job_start(0, [stage]), submitted, start, end]).errors
    assert occurrences(error) == f"Once in stage 0 {place} {end['Task Info']['Host']}"
