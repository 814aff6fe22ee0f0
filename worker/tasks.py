"""A job's two tasks: planning its next round, and running one shard.

Both look at the store first and write each file once, so running either twice does no harm.
"""

import logging
import time
from contextlib import suppress
from dataclasses import asdict

from redis import RedisError

from whymask.catalog import Catalog
from whymask.errors import ModelError, OptionError
from whymask.fse import plans, runs
from whymask.fse.passes import Draws
from whymask.models import Model
from worker import records
from worker.errors import StoreError, UnknownJobError
from worker.jobs import Jobs
from worker.queues import PLAN, Queues
from worker.records import ATTEMPT, BASELINE, ENDING, REQUEST, ROUND, Ending, Request, Result, Round

log = logging.getLogger(__name__)
MAX_ATTEMPTS = 5
STOP_CHECK_S = 0.5


class JobEndedError(Exception):
    """The job was canceled or deleted under its worker."""


class Tasks:
    def __init__(self, jobs: Jobs, queues: Queues, catalog: Catalog) -> None:
        self.jobs, self.queues, self.catalog = jobs, queues, catalog
        self._checked_at = 0.0

    def perform(self, job: str, task: str) -> None:
        """Whatever goes wrong here, the job stays open, and a sweep queues it again."""
        try:
            request = self.jobs.request(job)
            self._check_open(job)
            if task != PLAN:
                self._attempt(request, task)
            if task == PLAN or not self._missing(request):
                self._attempt(request, PLAN)
            self.jobs.need(job, REQUEST)
        except JobEndedError:
            self.jobs.close(job)
        except UnknownJobError:
            self.jobs.delete(job)  # Whatever was written after the caller deleted it.
        except (ModelError, OptionError) as error:
            self.jobs.end(job, Ending(state="failed", error=str(error)))

    def _check_open(self, job: str) -> None:
        self._checked_at = time.monotonic()
        self.jobs.need(job, REQUEST)
        if self.jobs.read(job, ENDING):
            raise JobEndedError

    def _attempt(self, request: Request, task: str) -> None:
        """Count tries in the store, so that a task that kills its worker cannot run for ever."""
        names = [f"{ATTEMPT}{number}-{task}" for number in range(MAX_ATTEMPTS)]
        if not any(self.jobs.create(request.id, (name := tried), b"") for tried in names):
            reason = self.jobs.read(request.id, f"{names[-1]}.error") or b"its worker stopped"
            error = f"The job was tried {MAX_ATTEMPTS} times. The last time, {reason.decode()}."
            self.jobs.end(request.id, Ending(state="failed", error=error))
            raise JobEndedError
        try:
            self._plan(request) if task == PLAN else self._run_shard(request, task)
        except (RedisError, StoreError):
            self.jobs.remove(request.id, name)  # An outage is not the job's fault.
            raise
        except (JobEndedError, UnknownJobError, ModelError, OptionError):
            raise
        except Exception as error:
            reason = f"it raised {type(error).__name__}".encode()
            self.jobs.create(request.id, f"{name}.error", reason)
            raise
        for tried in names[: names.index(name) + 1]:
            self.jobs.remove(request.id, tried)

    def _model(self, request: Request) -> Model:
        model = self.catalog.model(request.options.model, request.model_sha256)
        if model.card.sha256 != request.model_sha256:
            raise ModelError(
                f"The model {model.card.name!r} was replaced, or differs between server and "
                "worker. Restart both with the same models, and ask again."
            )
        return model

    def _latest_round(self, job: str, files: dict[str, float]) -> tuple[int, dict[str, Draws]]:
        """How many rounds are planned, and the shards that the last of them still lacks."""
        if not (count := sum(name.startswith(ROUND) for name in files)):
            return 0, {}
        latest = Round.model_validate_json(self.jobs.need(job, records.round_file(count - 1)))
        return count, {
            name: part for name, part in latest.shards(count - 1).items() if name not in files
        }

    def _missing(self, request: Request) -> dict[str, Draws]:
        return self._latest_round(request.id, self.jobs.files(request.id))[1]

    def _plan(self, request: Request) -> None:
        job, files = request.id, self.jobs.files(request.id)
        number, missing = self._latest_round(job, files)
        if missing:
            self.queues.enqueue(request, missing)
            return
        if BASELINE not in files:
            photo, model = self.jobs.photo(request), self._model(request)
            logits = runs.subject_of(photo, request.size, model, request.options).logits
            self.jobs.create(job, BASELINE, records.pack({"logits": logits}))
        if not (explanation := self.jobs.explanation(request, files)):
            raise UnknownJobError
        if not (draws := plans.next_round(request.options, explanation.survey)):
            self.jobs.end(job, Ending(state="succeeded", result=Result.of(explanation)))
            log.info("Explanation finished", extra={"job": job, "passes": explanation.passes})
            return
        planned = Round(
            windows=draws.windows.tolist(),
            firsts=draws.firsts.tolist(),
            samples=draws.samples,
            passes_a_shard=runs.passes_a_shard(self._model(request)),
        )
        if self.jobs.create(job, records.round_file(number), planned.model_dump_json().encode()):
            self.queues.enqueue(request, planned.shards(number))

    def _run_shard(self, request: Request, name: str) -> None:
        def stop_if_ended() -> None:
            if time.monotonic() - self._checked_at > STOP_CHECK_S:
                self._check_open(request.id)

        draws, subject = self._missing(request).get(name), self.jobs.subject(request)
        if draws and subject:
            passes = runs.run_draws(subject, self._model(request), draws, stop_if_ended)
            self._check_open(request.id)
            if self.jobs.create(request.id, name, records.pack(asdict(passes))):
                with suppress(RedisError):
                    self.queues.count_passes(draws.passes)
