"""A worker's turn at a job: plan if need be, run a shard, and go on while the turn lasts.

Each step looks at the store first and writes each file once, so taking it twice does no harm.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NoReturn

from cachetools import LRUCache
from redis import Redis

from whymask.errors import OptionError
from whymask.fse.passes import Draws
from whymask.fse.runs import Runner, plan_of
from whymask.models.catalog import Catalog
from whymask.models.model import Model
from whymask_worker import spans
from whymask_worker.attempts import OutOfAttemptsError, attempt
from whymask_worker.errors import (
    DamagedFileError,
    JobEndedError,
    JobFormatError,
    StoreFullError,
    UnknownJobError,
)
from whymask_worker.jobs import Jobs
from whymask_worker.queues import LEASE_S, Queues, Task
from whymask_worker.records import ENDING, PHOTO, REQUEST, Ending, Request, Result
from whymask_worker.reporting import Reporter
from whymask_worker.reports import Reports
from whymask_worker.results import Finding, Results, Run, run_key

log = logging.getLogger(__name__)
TURN_S = 1.0
"""Steps follow each other this long with no trip through the queue, which would idle a GPU."""
STOP_CHECK_S = 3.0
JOBS_IN_HAND = 3
"""Their photos and gradients stay on the device between turns."""
SHARD_S = {"preview": 1.0, "standard": 1.0, "exact": 2.0}
"""Longer ones would hold other jobs up. Each takes room in the store, and `exact` has thousands."""
LEAST_SHARD_S = 0.125
"""Less is done sooner than another worker could load the job."""


@dataclass
class _JobInHand:
    """What a worker keeps of a job between its turns."""

    request: Request
    runner: Runner | None = None
    key: str = ""
    """Of the runner's run."""
    files: dict[str, float] = field(default_factory=dict)
    listed_at: float = -math.inf

    def is_ready_for(self, task: Task) -> bool:
        """Whether the last listing leads straight to a shard. All else needs a new one."""
        if task.recovered or task.run != self.key or not task.spans:
            return False
        done = Run(self.key, self.files).done
        left = spans.without(task.spans, done[task.round]) if task.round < len(done) else []
        return left == task.spans and time.monotonic() - self.listed_at <= STOP_CHECK_S


class Turns:
    def __init__(
        self,
        jobs: Jobs,
        results: Results,
        redis: Redis,
        catalog: Catalog,
        give_way: Callable[[], None] = lambda: None,
    ) -> None:
        """`give_way` is called before each batch, in threads that end with the shard."""
        self._jobs, self._results, self._catalog, self._give_way = jobs, results, catalog, give_way
        self._queues, self._reports = Queues(redis), Reports(redis)
        self._reporter = Reporter(results, redis)
        self._hands: LRUCache[str, _JobInHand] = LRUCache(JOBS_IN_HAND)

    def rest(self) -> None:
        self._hands.clear()

    def take(self, task: Task) -> None:
        """Whatever goes wrong here, the job stays open, and a sweep queues it again."""
        job = task.job
        try:
            self._advance(task)
            return
        except JobEndedError:
            self._jobs.close(job)
        except UnknownJobError:
            self._jobs.delete(job)  # Whatever was written after the caller deleted it.
        except OutOfAttemptsError as error:
            self._jobs.end(job, Ending(state="failed", error=str(error)))
        except StoreFullError:
            self._reports.block(job)
            return
        except JobFormatError as error:
            log.warning("A job cannot be read: %s", error, extra={"job": job})
        self._hands.pop(job, None)
        self._reports.withdraw(job)

    def _advance(self, first: Task) -> None:
        task: Task | None = first
        until = time.monotonic() + TURN_S
        hand = self._hands.get(first.job) or _JobInHand(self._jobs.request(first.job))
        self._hands[first.job] = hand
        if not hand.is_ready_for(first):
            self._list(hand)
        while task:
            with attempt(self._jobs, task.job, hand.files) if task.recovered else nullcontext():
                task = self._mending_step(hand, task)
            if task and time.monotonic() > until:
                self._queues.enqueue(task)
                return

    def _list(self, hand: _JobInHand) -> None:
        hand.listed_at, hand.files = time.monotonic(), self._jobs.files(hand.request.id)
        if REQUEST not in hand.files:
            raise UnknownJobError
        if ENDING in hand.files:
            raise JobEndedError

    def _end(self, job: str, ending: Ending) -> NoReturn:
        self._jobs.create(job, ENDING, ending.model_dump_json().encode())
        raise JobEndedError

    def _mending_step(self, hand: _JobInHand, task: Task) -> Task | None:
        """Any file but the request and the photo can be made again."""
        try:
            return self._step(hand, task)
        except DamagedFileError as error:
            if error.name == PHOTO:
                self._end(task.job, Ending(state="failed", error=str(error)))
            log.warning("%s is made again", error.name, extra={"job": task.job})
            self._jobs.remove(task.job, error.name)
            self._list(hand)
            return Task(job=task.job, effort=task.effort, recovered=True)

    def _step(self, hand: _JobInHand, task: Task) -> Task | None:
        """Returns the job's next step, unless that is left to the queue or to another worker."""
        job, model = task.job, self._catalog.model(hand.request.options.model)
        run = Run(run_key(model), hand.files)
        runner = self._runner(hand, run, model)
        if run_key(model) != run.key:  # Its first pass has made it fall back to another precision.
            return task
        if not (task.spans and task.run == run.key and task.round < len(run.done)):
            if not (planned := self._plan(hand, runner, run, task)):
                return None
            run, task = planned
        if not (left := spans.without(task.spans, run.done[task.round])):
            return self._after_round(run, task)

        draws, (start, stop) = self._results.rounds(job, run)[task.round], left[0]
        stop = min(stop, start + self._windows_a_shard(runner, draws))
        left = spans.without(left, [(start, stop)])
        rest = task.model_copy(update={"spans": left, "recovered": False})
        # Other workers start on the rest at once, unless this shard may be one that kills them.
        if left and not task.recovered:
            self._queues.enqueue(rest)
        part = replace(draws, windows=draws.windows[start:stop], firsts=draws.firsts[start:stop])
        shard = runner.run(part, self._before_batch(hand))
        if self._keep(hand, runner, run, run.shard(task.round, (start, stop)), shard):
            self._queues.count_passes(0 if part.sketched else part.passes)
        self._list(hand)
        run = Run(run.key, hand.files)
        self._reporter.report(hand.request, plan_of(model, hand.request.options), run)
        return rest if left and task.recovered else self._after_round(run, task)

    def _runner(self, hand: _JobInHand, run: Run, model: Model) -> Runner:
        """Where the model is not that of any run so far, the job starts again."""
        request = hand.request
        if run.baseline not in run.files:
            hand.runner = self._start(request, model)
            baseline = hand.runner.baseline
            if run_key(model) == run.key and self._results.add_baseline(request.id, run, baseline):
                self._reports.publish(request.id, Result(target=baseline.target), 0, None)
        elif not hand.runner or hand.key != run.key:
            hand.runner = Runner(self._results.baseline(request, run), model)
        hand.key = run.key
        return hand.runner

    def _start(self, request: Request, model: Model) -> Runner:
        """The target had pixels when the job was accepted. Other weights may leave it none."""
        photo, mask = self._jobs.pictures(request.id)
        start = partial(Runner.start, photo, request.size, model, mask=mask)
        try:
            return start(request.options)
        except OptionError:
            return start(request.options.model_copy(update={"target": None}))

    def _gaps(self, job: str, run: Run) -> Iterator[tuple[int, list[spans.Span]]]:
        for number, draws in enumerate(self._results.rounds(job, run)):
            if left := spans.without([(0, len(draws.windows))], run.done[number]):
                yield number, left

    def _plan(
        self, hand: _JobInHand, runner: Runner, run: Run, task: Task
    ) -> tuple[Run, Task] | None:
        """The first round that lacks shards, which may be a new one. With none, the job ends."""
        job = task.job
        if not (gap := next(self._gaps(job, run), None)):
            if not (draws := self._next_round(hand.request, runner, run)):
                self._finish(hand, runner, run)
                return None
            if not self._results.add_round(job, run, draws):
                return None
            run = run.plus(run.round(len(run.done)))
            return self._plan(hand, runner, run, task)
        return run, task.model_copy(update={"run": run.key, "round": gap[0], "spans": gap[1]})

    def _next_round(self, request: Request, runner: Runner, run: Run) -> Draws | None:
        if (plan := plan_of(runner.model, request.options)).is_whole:  # No shard need be read.
            return plan.whole_round(sum(d.passes for d in self._results.rounds(request.id, run)))
        return plan.next_round(self._results.explanation(request, run).estimate)

    def _after_round(self, run: Run, task: Task) -> Task | None:
        """Of the workers that finish a round together, one plans the next."""
        if any(number == task.round for number, _ in self._gaps(task.job, run)):
            return None
        if task.recovered or self._queues.claim(f"{task.job}-{run.key}-{task.round}", LEASE_S):
            return Task(job=task.job, effort=task.effort)
        return None

    def _windows_a_shard(self, runner: Runner, draws: Draws) -> int:
        """By this device's speed, but no more than its share of a round that others can join."""
        seconds = 0, LEAST_SHARD_S, SHARD_S[runner.baseline.options.effort]
        batch, least, most = (max(1, runner.a_shard(draws, s) // draws.samples) for s in seconds)
        share = batch * math.ceil(len(draws.windows) / max(1, self._queues.workers()) / batch)
        return min(most, max(share, least))

    def _before_batch(self, hand: _JobInHand) -> Callable[[], None]:
        lasting = threading.current_thread()

        def before_batch() -> None:
            if threading.current_thread() is not lasting:
                self._give_way()
            if time.monotonic() - hand.listed_at > STOP_CHECK_S:
                self._list(hand)

        return before_batch

    def _keep(
        self, hand: _JobInHand, runner: Runner, run: Run, name: str, finding: Finding
    ) -> bool:
        """Not if the job has ended, or the model has fallen back to another precision."""
        self._list(hand)
        is_of_run = run_key(runner.model) == run.key
        return is_of_run and self._results.add_finding(hand.request.id, run, name, finding)

    def _finish(self, hand: _JobInHand, runner: Runner, run: Run) -> None:
        request, job = hand.request, hand.request.id
        if run.replacement not in run.files:
            found = runner.search(self._results.explanation(request, run), self._before_batch(hand))
            if not self._keep(hand, runner, run, run.replacement, found):
                return
            run = run.plus(run.replacement)
        result = Result.of(self._results.explanation(request, run))
        rounds = map(run.round, range(len(run.done)))
        files = [PHOTO, run.baseline, *rounds, *run.findings]
        log.info("Explanation finished", extra={"job": job, "passes": result.passes})
        self._end(job, Ending(state="succeeded", result=result, run=run.key, files=files))
