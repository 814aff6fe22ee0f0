"""The Redis side: what is queued, and who is working on what. All of it may be lost at any time."""

import secrets
from contextlib import suppress
from typing import cast

from pydantic import BaseModel, ValidationError
from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq import Queue
from rq.exceptions import DequeueTimeout, DeserializationError
from rq.serializers import JSONSerializer

from whymask.errors import OptionError
from whymask.fse.options import Effort
from whymask_worker.records import Id
from whymask_worker.spans import Span

PRIORITY: tuple[Effort, ...] = ("preview", "standard", "exact")
"""A short job never waits behind an exact one for longer than a shard."""
LEASE_S = 8
FAILURES_TO_REPORT = 2
LEASES, WORKERS, PASSES, CLAIM, FAILURES = (
    f"whymask:{key}" for key in ("leases", "workers", "passes", "claim", "failures")
)


class Task(BaseModel):
    """A job's next turn. A job has one in the queue at most, so jobs take their turns in order."""

    job: Id
    effort: Effort
    run: str = ""
    round: int = 0
    spans: list[Span] = []
    """The parts of that round which no worker has taken. With none, the store says what is next."""
    recovered: bool = False
    """Whether a sweep has queued it, because the turn before it came to nothing."""


def connect(url: str, timeout_s: float) -> Redis:
    try:
        return Redis.from_url(
            url, socket_timeout=timeout_s, socket_connect_timeout=1, retry=Retry(NoBackoff(), 1)
        )
    except ValueError as error:
        raise OptionError("WHYMASK_REDIS_URL must look like redis://host:6379/0.") from error


def in_memory() -> Redis:
    """A queue for one process."""
    from fakeredis import FakeRedis, FakeServer

    redis = FakeRedis(server=FakeServer())
    # Threads that make the first connections together can each get a database of their own.
    redis.ping()
    return redis


def now(redis: Redis) -> float:
    """Redis's clock, which all hosts share."""
    seconds, microseconds = redis.time()
    return seconds + microseconds / 1e6


class Queues:
    def __init__(self, redis: Redis) -> None:
        self.redis = redis
        self._by_effort = {
            effort: Queue(f"whymask-{effort}", redis, serializer=JSONSerializer)
            for effort in PRIORITY
        }

    def enqueue(self, task: Task) -> None:
        name = f"{task.job}-{secrets.token_hex(4)}"
        data = Queue.prepare_data(f"{__name__}.Task", kwargs=task.model_dump(), job_id=name)
        self._by_effort[task.effort].enqueue_many([data])

    def dequeue(self, wait_s: int | None = None) -> Task | None:
        """Only its arguments are used: nothing that Redis names is ever called."""
        queues = list(self._by_effort.values())
        # Another release's task is dropped, and a sweep queues its job again.
        with suppress(DequeueTimeout, DeserializationError, ValidationError):
            if found := Queue.dequeue_any(queues, wait_s, self.redis, serializer=JSONSerializer):
                self.redis.delete(found[0].key)
                return Task.model_validate(found[0].kwargs)
        return None

    def depths(self) -> dict[Effort, int]:
        return {effort: queue.count for effort, queue in self._by_effort.items()}

    def renew(self, worker: str, job: str | None) -> None:
        """Say that `worker` lives, and that it works on `job`."""
        moment = now(self.redis)
        with self.redis.pipeline() as steps:
            steps.zadd(WORKERS, {worker: moment + LEASE_S})
            if job:
                steps.zadd(LEASES, {f"{job}-{worker}": moment + LEASE_S})
            else:
                steps.zremrangebyscore(WORKERS, 0, moment)
                steps.zremrangebyscore(LEASES, 0, moment)
            steps.execute()

    def release(self, worker: str, job: str) -> None:
        self.redis.zrem(LEASES, f"{job}-{worker}")

    def leave(self, worker: str) -> None:
        self.redis.zrem(WORKERS, worker)

    def workers(self) -> int:
        return self.redis.zcount(WORKERS, now(self.redis), "inf")

    def active_jobs(self) -> set[str]:
        """Those with a task that is queued, or in the hands of a living worker."""
        with self.redis.pipeline() as at_once:
            at_once.zrangebyscore(LEASES, now(self.redis), "inf")
            for queue in self._by_effort.values():
                at_once.lrange(queue.key, 0, -1)
            return {n.decode().partition("-")[0] for names in at_once.execute() for n in names}

    def claim(self, chore: str, interval_s: float) -> bool:
        """True for one worker in each interval."""
        return bool(self.redis.set(f"{CLAIM}:{chore}", 1, nx=True, px=round(interval_s * 1000) + 1))

    def hold(self, chore: str, holder: str, idle_s: float) -> bool:
        """True for one holder, until it has not asked for `idle_s`."""
        key, idle_ms = f"{CLAIM}:{chore}", round(idle_s * 1000)
        self.redis.set(key, holder, nx=True, px=idle_ms)
        return self.redis.get(key) == holder.encode() and bool(self.redis.pexpire(key, idle_ms))

    def offer_again_in(self, chore: str, seconds: float) -> None:
        self.redis.pexpire(f"{CLAIM}:{chore}", round(seconds * 1000))

    def count_passes(self, passes: int = 0) -> int:
        return self.redis.incrby(PASSES, passes)

    def count_sweep(self, name: str, succeeded: bool) -> None:
        self.redis.hdel(FAILURES, name) if succeeded else self.redis.hincrby(FAILURES, name)

    def failing_sweeps(self) -> list[str]:
        failures = cast(dict[bytes, bytes], self.redis.hgetall(FAILURES))
        return sorted(n.decode() for n in failures if int(failures[n]) >= FAILURES_TO_REPORT)
