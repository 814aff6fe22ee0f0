"""Jobs in the store: making, reading, ending and deleting them."""

import hashlib
import hmac
import re
import secrets
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from cachetools import TTLCache

from whymask.cards import Card
from whymask.fse.explanation import Explanation, Subject
from whymask.fse.passes import Passes
from whymask.geometry import Bytes, Size
from whymask.options import ExplanationOptions
from whymask.settings import MB, Settings
from worker import records
from worker.errors import JobConflictError, QueueFullError, StoreFullError, UnknownJobError
from worker.records import BASELINE, ENDING, REQUEST, SHARD, Ending, Request
from worker.store import Store

JOBS, OPEN, SECRET = "jobs", "open", "secret"
ID_LENGTH = 32
CACHE_BYTES = 256 * MB
CACHE_S = 60
ORPHAN_AGE_S = 600
"""Files with no request are those of an upload or a deletion that was cut short."""


def is_id(text: str) -> bool:
    return bool(re.fullmatch(f"[0-9a-f]{{{ID_LENGTH}}}", text))


@dataclass(frozen=True)
class Submission:
    photo: Bytes
    """The reduced photo, which is all that a job keeps of an upload."""
    size: Size
    card: Card
    options: ExplanationOptions


@dataclass
class _Loaded:
    """A job's files never change, so each is read once."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    subject: Subject | None = None
    shards: dict[str, Passes] = field(default_factory=dict)
    explanation: Explanation | None = None

    def weight(self) -> int:
        photo = self.subject.photo.nbytes if self.subject else 0
        shards = sum(shard.cells.nbytes + shard.mean.nbytes for shard in self.shards.values())
        return min(CACHE_BYTES, MB + photo + shards)


class Jobs:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.store = settings, Store(settings.store)
        self._cache: TTLCache[tuple[str, float], _Loaded] = TTLCache(
            CACHE_BYTES, CACHE_S, getsizeof=_Loaded.weight
        )
        self._cache_lock, self._submit_lock = threading.Lock(), threading.Lock()

    @cached_property
    def _secret(self) -> bytes:
        while not (secret := self.store.read(SECRET)):
            self.store.create(SECRET, secrets.token_bytes(32))
        return secret

    def _digest(self, *parts: str) -> str:
        return hmac.new(self._secret, "\0".join(parts).encode(), "sha256").hexdigest()[:ID_LENGTH]

    def read(self, job: str, name: str) -> bytes | None:
        return self.store.read(f"{JOBS}/{job}/{name}")

    def need(self, job: str, name: str) -> bytes:
        if (content := self.read(job, name)) is None:
            raise UnknownJobError
        return content

    def create(self, job: str, name: str, content: bytes) -> bool:
        return self.store.create(f"{JOBS}/{job}/{name}", content)

    def remove(self, job: str, name: str) -> None:
        self.store.delete(f"{JOBS}/{job}/{name}")

    def files(self, job: str) -> dict[str, float]:
        return self.store.files(f"{JOBS}/{job}")

    def open_jobs(self) -> list[str]:
        """Those that may have no ending yet, oldest first."""
        marked = self.store.files(OPEN)
        return sorted(marked, key=marked.__getitem__)

    def submit(self, submission: Submission, key: str, repeat: str | None) -> Request:
        """Store a job for the holder of the API `key`. The same `repeat` finds the same job."""
        pixels, card = records.pack({"pixels": submission.photo}), submission.card
        new = Request(
            id=self._digest("job", key, repeat) if repeat else secrets.token_hex(ID_LENGTH // 2),
            owner=self._digest("owner", key),
            created=time.time(),
            options=submission.options.model_copy(update={"model": card.name}),
            model_sha256=card.sha256,
            input_size=card.input.size,
            size=submission.size,
            photo=f"photo-{hashlib.sha256(pixels).hexdigest()[:16]}.npz",
        )
        if not self.read(new.id, REQUEST):
            with self._submit_lock:
                if len(self.open_jobs()) >= self.settings.max_open_jobs:
                    raise QueueFullError("Too many explanations are waiting. Try again later.")
                self.store.create(f"{OPEN}/{new.id}", b"")
            try:
                self.create(new.id, new.photo, pixels)
                # The request comes last: a job exists from the moment that this file does.
                self.create(new.id, REQUEST, new.model_dump_json().encode())
            except StoreFullError:
                self.delete(new.id)
                raise
        stored = self.request(new.id)
        if (stored.options, stored.photo, stored.size) != (new.options, new.photo, new.size):
            raise JobConflictError(
                "This Idempotency-Key has another photo or options. Use a new key."
            )
        return stored

    def request(self, job: str) -> Request:
        return Request.parse(self.need(job, REQUEST))

    def owned(self, job: str, key: str) -> Request:
        """Another caller's job looks like one that does not exist."""
        request = self.request(job)
        if request.owner != self._digest("owner", key):
            raise UnknownJobError
        return request

    def ending(self, job: str) -> Ending | None:
        content = self.read(job, ENDING)
        return Ending.model_validate_json(content) if content else None

    def end(self, job: str, ending: Ending) -> None:
        """The first ending stands."""
        self.create(job, ENDING, ending.model_dump_json().encode())
        self.close(job)

    def close(self, job: str) -> None:
        self.store.delete(f"{OPEN}/{job}")

    def delete(self, job: str) -> None:
        self.remove(job, REQUEST)
        self.store.delete_folder(f"{JOBS}/{job}")
        self.close(job)

    def delete_expired(self) -> None:
        # In this order, the folder of a job that is being submitted is never without its mark.
        folders, marked, now = self.store.folders(JOBS), self.store.files(OPEN), time.time()
        for job in {*folders, *marked}:
            files = self.files(job)
            if REQUEST in files:
                expired = now - files.get(ENDING, now) > self.settings.retention_s
            else:
                expired = now - max([marked.get(job, 0), *files.values()]) > ORPHAN_AGE_S
            if expired:
                self.delete(job)

    def _with_cache(self, request: Request, loaded: _Loaded | None = None) -> _Loaded:
        key = request.id, request.created
        with self._cache_lock:
            loaded = self._cache[key] = loaded or self._cache.get(key) or _Loaded()
            return loaded

    def photo(self, request: Request) -> Bytes:
        return np.asarray(records.unpack(self.need(request.id, request.photo))["pixels"])

    def subject(self, request: Request) -> Subject | None:
        """None until a worker has made the unmasked pass."""
        loaded = self._with_cache(request)
        if not loaded.subject and (baseline := self.read(request.id, BASELINE)):
            logits, photo = records.unpack(baseline)["logits"], self.photo(request)
            loaded.subject = Subject(
                request.options, request.size, photo, request.input_size, logits
            )
        return loaded.subject

    def explanation(self, request: Request, files: Iterable[str]) -> Explanation | None:
        """From the shards among `files`, at least."""
        if not (subject := self.subject(request)):
            return None
        loaded = self._with_cache(request)
        with loaded.lock:
            new = [name for name in files if name.startswith(SHARD) and name not in loaded.shards]
            if new or not loaded.explanation:
                loaded.shards = loaded.shards | {
                    name: Passes(**records.unpack(self.need(request.id, name))) for name in new
                }
                shards = [loaded.shards[name] for name in sorted(loaded.shards)]
                loaded.explanation = Explanation(subject, shards, request.options.target)
            return self._with_cache(request, loaded).explanation
