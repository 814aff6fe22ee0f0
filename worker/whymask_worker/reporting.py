"""What a worker tells viewers after a shard: the counts always, and now and then the estimate."""

import secrets
import time

from redis import Redis

from whymask.fse.plans import Plan
from whymask_worker.queues import Queues
from whymask_worker.records import Request, Result
from whymask_worker.reports import Reports
from whymask_worker.results import Results, Run

ESTIMATE_SHARE, LONGEST_ESTIMATE_GAP_S = 0.05, 5.0
"""Of a job's time, for the fidelity and statistics that viewers see while it runs."""


class Reporter:
    def __init__(self, results: Results, redis: Redis) -> None:
        self._results, self._queues, self._reports = results, Queues(redis), Reports(redis)
        self._name = secrets.token_hex(8)

    def report(self, request: Request, plan: Plan, run: Run) -> None:
        last, _, _ = self._reports.read(request.id)
        chore = f"{request.id}-estimate"
        # An estimate needs every shard, so workers that took turns at it would each read them all.
        is_mine = self._queues.hold(f"{request.id}-estimator", self._name, LONGEST_ESTIMATE_GAP_S)
        is_due = is_mine and self._queues.claim(chore, LONGEST_ESTIMATE_GAP_S)
        # Callers may count on statistics from the first pass or sketch on.
        if is_due or not last or not last.result.statistics:
            began = time.monotonic()
            result = Result.of(self._results.explanation(request, run))
            gap_s = (time.monotonic() - began) / ESTIMATE_SHARE
            self._queues.offer_again_in(chore, min(gap_s, LONGEST_ESTIMATE_GAP_S))
        else:
            result = last.result.model_copy(update=self._counts(request.id, run))
        self._reports.publish(request.id, result, plan.share(result.passes, result.sketches), last)

    def _counts(self, job: str, run: Run) -> dict[str, int]:
        counts = {"passes": 0, "sketches": 0}
        for draws, done in zip(self._results.rounds(job, run), run.done, strict=True):
            windows = sum(stop - start for start, stop in done)
            counts["sketches" if draws.sketched else "passes"] += windows * draws.samples
        return counts
