"""Finding models by their folder's name, in `WHYMASK_MODELS` and in the package."""

import gc
import logging
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from whymask.errors import UnknownModelError
from whymask.models.cards import BUNDLED, CARD_FILE, read_card
from whymask.models.model import Model
from whymask.runtime import heap
from whymask.runtime.devices import Runtime
from whymask.settings import MB, Settings

log = logging.getLogger(__name__)


def _roots(settings: Settings) -> tuple[Path, ...]:
    """A later one's model replaces an earlier one's of the same name."""
    return BUNDLED, settings.models


def model_folders(settings: Settings) -> dict[str, Path]:
    return {
        card.parent.name: card.parent
        for root in _roots(settings)
        for card in sorted(root.glob(f"[!.]*/{CARD_FILE}"))
    }


def model_folder(settings: Settings, name: str) -> Path:
    folders = model_folders(settings)
    if name not in folders:
        raise UnknownModelError(f"No model is named {name!r}. Use one of: {', '.join(folders)}.")
    return folders[name]


def _written(folders: Iterable[Path]) -> list[int | None]:
    """When the card in each was written."""
    cards = (folder / CARD_FILE for folder in folders)
    return [card.stat().st_mtime_ns if card.exists() else None for card in cards]


def _without(models: dict[str, Model], name: str) -> dict[str, Model]:
    """A copy, since other threads may be reading the original."""
    return {key: model for key, model in models.items() if key != name}


class Catalog:
    """Keeps each model until a card of its name is written, or others need its memory."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.runtime = Runtime(settings.device, settings.threads, settings.cuda_graphs)
        self.loaded: dict[str, Model] = {}
        """From the one that was used longest ago."""
        self._written: dict[str, list[int | None]] = {}
        self._lock = threading.Lock()

    def model(self, name: str | None = None) -> Model:
        name = name or self.settings.default_model
        places = [root / name for root in _roots(self.settings)]
        return self._kept(name, places, lambda: model_folder(self.settings, name))

    def model_in(self, folder: Path) -> Model:
        folder = folder.absolute()
        return self._kept(str(folder), [folder], lambda: folder)

    def _kept(self, key: str, places: list[Path], find: Callable[[], Path]) -> Model:
        with self._lock:
            model = self.loaded.get(key)
            if not model or self._written[key] != _written(places):
                folder = find()
                written, model = _written(places), self.from_folder(folder)
                self._written[key] = written
            self.loaded = _without(self.loaded, key) | {key: model}
            self._evict(key)
            return model

    def _evict(self, wanted: str) -> None:
        """Work that is under way keeps its model until it ends."""
        budget = self.settings.loaded_models_mb * MB
        for name in [n for n in self.loaded if n not in (wanted, self.settings.default_model)]:
            if sum(model.weight_bytes for model in self.loaded.values()) <= budget:
                return
            log.info("Unloading %s, to stay within WHYMASK_LOADED_MODELS_MB", name)
            self.loaded = _without(self.loaded, name)
            gc.collect()  # A model and its batcher refer to each other.
            heap.trim()

    def from_folder(self, folder: Path) -> Model:
        card = read_card(folder).model_copy(update={"name": folder.absolute().name})
        return Model(folder, card, self.runtime)

    def by_name_or_folder(self, given: str) -> Model:
        """For commands. A request never names a path."""
        is_folder = Path(given, CARD_FILE).is_file()
        return self.from_folder(Path(given)) if is_folder else self.model(given)
