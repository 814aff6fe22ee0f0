"""whymask beside rembg's server with u2net, over HTTP, alternating in one run."""

import argparse
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import mean, median

from benchmarks.photos import LARGE, SMALL, jpegs
from benchmarks.servers import Reply, Server, serving, whymask_server

Ask = Callable[[bytes, str], Reply]
CLIENTS = 8


def ask_whymask(server: Server, photo: bytes, output: str) -> Reply:
    return server.ok("POST", f"/v1/masks?output={output}", photo)


def ask_rembg(server: Server, photo: bytes, output: str) -> Reply:
    return server.ok("POST", "/api/remove", photo, model="u2net", om=str(output == "mask").lower())


def rested(ask: Ask, photo: bytes, output: str) -> Reply:
    """A server's threads spin on for a while after a reply, on the cores that both share."""
    time.sleep(0.15)
    return ask(photo, output)


def row(title: str, unit: str, ours: float, theirs: float, more_is_better: bool = False) -> None:
    ratio = ours / theirs if more_is_better else theirs / ours
    print(f"| {title} | {ours:.4g} {unit} | {theirs:.4g} {unit} | {ratio:.1f} |", flush=True)


def rate(ask: Ask, photos: Sequence[bytes]) -> float:
    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(ask, photos, ["mask"] * len(photos)))
    return len(photos) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--rembg", required=True, help="Its command, from a venv of its own.")
    given = parser.parse_args()
    small, large = jpegs(given.photos, SMALL, 24), jpegs(given.photos, LARGE, 6)
    rembg = serving(given.rembg, "s", "--host", "127.0.0.1", "--no-ui", BROWSER="true")

    print("| Case | whymask | rembg | Times better |\n|---|---|---|---|")
    with ExitStack() as stack:
        servers, askers, starts = [], list[Ask](), []
        for launch, ask in ((whymask_server(), ask_whymask), (rembg, ask_rembg)):
            servers.append(server := stack.enter_context(launch))
            askers.append(partial(ask, server))
            ask(server, small[0], "mask")
            starts.append(time.perf_counter() - server.started)
        row("Start to first mask", "s", starts[0], starts[1])

        for title, photos in (("400x300", small), ("12 megapixels", large)):
            for output in ("mask", "cutout"):
                replies = [[rested(ask, photo, output) for ask in askers] for photo in photos]
                ours, theirs = (median(r[side].seconds for r in replies) * 1000 for side in (0, 1))
                row(f"{title}, {output}", "ms", ours, theirs)
                ours, theirs = (mean(len(r[side].body) for r in replies) / 1000 for side in (0, 1))
                row(f"{title}, {output}, file", "kB", ours, theirs)

        rates = rate(askers[0], small * 8), rate(askers[1], small)
        row(f"Masks a second, {CLIENTS} clients", "/s", *rates, more_is_better=True)
        row("Peak memory", "MB", servers[0].memory_mb(), servers[1].memory_mb())


if __name__ == "__main__":
    main()
