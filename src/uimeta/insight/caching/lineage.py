"""Goes through an application's stages in order, to learn what each of them read from a cache or computed."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from uimeta.cache.history import OWN_JOB
from uimeta.cache.usage import StageRun, Usage, reached, record
from uimeta.columns import Floats, Ints, Table
from uimeta.model.jobs import Job
from uimeta.model.stages import ATTEMPTS_PER_STAGE, Rdd, Stage
from uimeta.model.storage import UNPERSISTS, Unpersist
from uimeta.text import shorten
from uimeta.views.application import Application
from uimeta.views.plans import without_ids
from uimeta.views.sampling import sample_weights
from uimeta.views.summaries.work_index import work_index

MAX_NAME_LENGTH = 100
# Persisted data is followed through so many of the stages that have any.
MAX_FOLLOWED_STAGES = 2000
_PLAN_NOISE = re.compile(r"AdaptiveSparkPlan isFinalPlan=\w+\s+\+- |\*\(\d+\) ")
_SCALA_SITE = re.compile(r" at (\w{1,100}\.scala):")
_LIBRARY_FRAME = re.compile(
    r"^(?:org\.apache\.spark\.(?:ml|mllib|graphx|sql\.delta)|org\.graphframes|org\.apache\.(?:hudi|iceberg)|ml\.dmlc"
    r"|com\.(?:databricks|johnsnowlabs|microsoft\.azure\.synapse))\.[\w$.]{1,300}\((\w{1,100}\.scala):",
    re.MULTILINE,
)
# These persist an RDD that code in another file computes, so the stage's own stack does not name them.
_LIBRARY_FILE = re.compile(
    r"(ALS|BaggedPoint|TreePoint|GradientBoostedTrees|NodeIdCache|Instance|VertexRDD(Impl)?|EdgeRDD(Impl)?|GraphImpl"
    r"|GraphLoader|ReplicatedVertexView|Pregel|BinaryClassificationMetrics|FPGrowth|LDAOptimizer|StateCache)\.scala"
)
_SPARKS_OWN_SITE = re.compile(r" at (PythonRDD\.scala|\w*(Accessor|AccessorImpl|CompletableFuture)\.java|<unknown>):")


@dataclass(frozen=True)
class ExecutedStage:
    """A stage attempt that finished tasks."""

    stage: Stage
    job: Job
    # This counts the program's actions. The jobs of one SQL execution are one action.
    action: int
    # It computed or read these RDDs, which are given by id.
    rdds: dict[int, Rdd]
    # It found these among them built already.
    hits: frozenset[int]
    # In the search for repeated work, it stands for so many of its like. It is not searched if that is 0.
    weight: float
    # Its tasks ran for this long, without those that failed or were killed.
    work_ms: int

    @cached_property
    def last_rdd(self) -> Rdd:
        parents = {parent for rdd in self.rdds.values() for parent in rdd.parent_ids}
        return max((rdd for rdd in self.rdds.values() if rdd.id not in parents), key=lambda rdd: rdd.id)

    @property
    def is_complete(self) -> bool:
        return self.stage.completed_indices >= self.last_rdd.partitions

    def is_library_code(self, rdd: Rdd) -> bool:
        """Return whether a library such as MLlib made the RDD. Spark names its lines as it does the program's."""
        if not (site := _SCALA_SITE.search(rdd.callsite)):
            return False
        return bool(_LIBRARY_FILE.fullmatch(site[1])) or site[1] in _LIBRARY_FRAME.findall(self.stage.details)

    def consumers(self, rdd_id: int) -> list[Rdd]:
        return [rdd for rdd in self.rdds.values() if rdd.id not in self.hits and rdd_id in rdd.parent_ids]

    def call_site(self, rdd: Rdd) -> str:
        """Return where the RDD was made or, if PySpark hides that, where its action was called."""
        return next((site for site in (rdd.callsite, self.job.name) if is_programs(site)), rdd.callsite)


@dataclass
class Persisted:
    """A persisted RDD, and the stages that built or read it."""

    rdd: Rdd
    usage: Usage
    # It has more than one id where the live controller moved it.
    ids: list[int]
    runs: list[ExecutedStage] = field(default_factory=list)
    # A stage's tasks consumed it so often. A self-join does so twice.
    reads: int = 0
    unpersist: Unpersist | None = None

    @property
    def uses(self) -> int:
        return len({run.action for run in self.runs})

    @property
    def call_site(self) -> str:
        return self.runs[0].call_site(self.rdd)

    @property
    def is_library_code(self) -> bool:
        return self.runs[0].is_library_code(self.rdd)

    @cached_property
    def origin(self) -> str:
        """What a loop's datasets have in common. PySpark gives every `count` of a DataFrame the same call site."""
        return self.call_site if is_programs(self.call_site) else short_name(self.rdd.name)


class DatasetUses:
    """How an application's stages used its persisted datasets.

    `stages` has a row for each stage that finished tasks, in order. `runs` holds those whose lineage was read.
    """

    def __init__(self, app: Application) -> None:
        self._app = app
        self.runs: list[ExecutedStage] = []
        self._by_id: dict[int, Persisted] = {}
        self._usages: dict[int, Usage] = {}
        self._work_index = index = work_index(app)
        stages = index.stages.take((index.stages["completed_indices"] > 0) & (index.stages["job_id"] >= 0))
        stages = stages.take(np.argsort(stages["submission_ms"], kind="stable"))
        has_persisted = stages["has_persisted_rdd"] > 0
        followed = has_persisted & (has_persisted.cumsum() <= MAX_FOLLOWED_STAGES)
        # From this job on, if there is one, persisted data is not followed.
        self.unfollowed_job_id: int | None = min(stages["job_id"][has_persisted & ~followed].tolist(), default=None)
        jobs = {job_id: index.job(job_id) for job_id in stages["job_id"][followed].tolist()}
        own_job_ids = [job.id for job in jobs.values() if (job.description or "").startswith(OWN_JOB)]
        own = np.isin(stages["job_id"], own_job_ids)
        actions = np.zeros(len(stages), np.int64)
        actions[~own] = _numbered(index.actions(stages["job_id"][~own]))
        self.stages, self.actions = stages.take(~own), actions[~own]
        self._last_job_ids = np.zeros(len(self.actions), np.int64)
        np.maximum.at(self._last_job_ids, self.actions, self.stages["job_id"])
        weights = _weights(app, stages, actions) * (followed | ~has_persisted)
        for row in np.flatnonzero(followed | (weights > 0)).tolist():
            stage, job_id = index.stage(stages["key"][row]), int(stages["job_id"][row])
            rdds = {rdd.id: rdd for rdd in app.lineage(stage.id)}
            if rdds and own[row]:
                self._follow_move(rdds)
            elif rdds:
                self._add(stage, jobs.get(job_id) or index.job(job_id), rdds, int(actions[row]), float(weights[row]))
        self.unpersists = list(app.source.scan(UNPERSISTS))
        self.persisted = [
            dataset for rdd_id, dataset in self._by_id.items() if rdd_id == dataset.ids[0] and dataset.runs
        ]
        for unpersist in self.unpersists:
            dataset = self._by_id.get(unpersist.rdd_id)
            if dataset and dataset.runs and dataset.ids[-1] == unpersist.rdd_id and not dataset.unpersist:
                last_job_id = unpersist.last_job_id
                if last_job_id is not None and last_job_id >= dataset.runs[-1].job.id:
                    dataset.unpersist = unpersist

    def is_followed_to_its_end(self, dataset: Persisted) -> bool:
        if self.unfollowed_job_id is None:
            return True
        return dataset.unpersist is not None and (dataset.unpersist.last_job_id or 0) < self.unfollowed_job_id

    def last_use(self, dataset: Persisted) -> Job:
        """Return the job that ends the last action to read it. A program cannot unpersist within an action."""
        return self._work_index.job(int(self._last_job_ids[[run.action for run in dataset.runs]].max()))

    def links_of_loops(self) -> set[int]:
        """Return the datasets whose first action read one that an earlier action had built in the same way."""
        reread = {
            (dataset.origin, run.action)
            for dataset in self.persisted
            for run in dataset.runs
            if run.action != dataset.runs[0].action
        }
        return {dataset.rdd.id for dataset in self.persisted if (dataset.origin, dataset.runs[0].action) in reread}

    def runs_by_execution(self) -> dict[int, list[ExecutedStage]]:
        runs = defaultdict(list)
        for run in self.runs:
            if run.weight and run.job.execution_id is not None:
                runs[run.job.execution_id].append(run)
        return runs

    def _add(self, stage: Stage, job: Job, rdds: dict[int, Rdd], action: int, weight: float) -> None:
        for rdd in rdds.values():
            if rdd.storage_level.stores and rdd.id not in self._by_id:
                self._usages[rdd.id] = Usage(job.id, partitions=rdd.partitions)
                self._by_id[rdd.id] = Persisted(rdd, self._usages[rdd.id], [rdd.id])
        parents = {rdd.id: rdd.parent_ids for rdd in rdds.values()}
        work_ms = stage.metrics.run_ms
        if stage.tasks.failed or stage.tasks.killed:
            work_ms = self._successful_ms.get(stage.id * ATTEMPTS_PER_STAGE + stage.attempt_id, 0)
        counted = StageRun(stage.id, job.id, parents, stage.completed_indices, work_ms / 1000)
        # A stage shows an RDD's level as it was then, so one that shows none came before a persist or after its end.
        usages = {i: self._usages[i] for i in rdds if i in self._usages and rdds[i].storage_level.stores}
        if not (reach := reached(counted, usages)):
            return
        hits = frozenset(rdd_id for rdd_id in reach if rdd_id in usages and usages[rdd_id].built)
        run = ExecutedStage(
            stage, job, action, {rdd_id: rdds[rdd_id] for rdd_id in sorted(reach)}, hits, weight, work_ms
        )
        self.runs.append(run)
        if read := record(counted, run.action, usages):
            consumers = Counter(parent for rdd_id in reach - hits for parent in parents[rdd_id])
            for rdd_id in read:
                self._by_id[rdd_id].runs.append(run)
                # Adaptive execution fills a cache with a job of its own, in which nothing consumes it.
                self._by_id[rdd_id].reads += consumers[rdd_id] or job.execution_id is None

    @cached_property
    def _successful_ms(self) -> dict[int, int]:
        """The run time of the tasks that succeeded, by the key of their stage attempt."""
        tasks = self._app.all_tasks()
        keys, rows = np.unique(tasks["key"], return_inverse=True)
        totals_ms = np.bincount(rows, tasks["run_ms"] * tasks.succeeded).astype(np.int64)
        return dict(zip(keys.tolist(), totals_ms.tolist(), strict=True))

    def _follow_move(self, rdds: dict[int, Rdd]) -> None:
        """Record a move by the live controller. In its own jobs, a newly stored RDD is the copy of its parent."""
        copy = max((rdd for rdd in rdds.values() if rdd.storage_level.stores), key=lambda rdd: rdd.id, default=None)
        if copy is None or copy.id in self._by_id:
            return
        for dataset in filter(None, map(self._by_id.get, copy.parent_ids)):
            dataset.ids.append(copy.id)
            self._by_id[copy.id], self._usages[copy.id] = dataset, dataset.usage


def _numbered(values: Ints) -> Ints:
    """Return a number for each value, counting from 0 in the order in which they first occur."""
    _, firsts, ids = np.unique(values, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[ids]


def _weights(app: Application, stages: Table, actions: Ints) -> Floats:
    """Return each stage's weight in a sample of actions. Streams are left out, as they run one plan on new data."""
    weights = sample_weights(np.bincount(actions, np.maximum(stages["run_ms"], 0) + 1))
    job_ids = stages["job_id"][np.unique(actions, return_index=True)[1]]
    for action in np.flatnonzero(weights):
        weights[action] *= "sql.streaming.queryId" not in app.job_properties(int(job_ids[action]))
    return weights[actions]


def is_programs(call_site: str) -> bool:
    """Return whether it names a line of the program, and not one inside Spark."""
    return not _SPARKS_OWN_SITE.search(call_site)


def short_name(text: str) -> str:
    """Return a dataset's name on one line. Spark names a cached DataFrame by its entire plan."""
    return shorten(" ".join(_PLAN_NOISE.sub("", without_ids(text)).split()), MAX_NAME_LENGTH)
