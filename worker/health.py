"""A container's health check: `python -m worker.health` succeeds if this host's worker lives."""

import socket
import sys

from whymask.settings import Settings
from worker.queues import Queues, connect

if __name__ == "__main__":
    url = Settings().redis_url
    workers = Queues(connect(url.get_secret_value(), 3)).workers() if url else []
    sys.exit(not any(name.startswith(f"{socket.gethostname()}:") for name in workers))
