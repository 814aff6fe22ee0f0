"""Every `WHYMASK_*` variable. docs/operations.md says how to choose them."""

from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from whymask.cpus import usable_cpus

Device = Literal["auto", "cpu", "cuda"]
MB = 1_000_000
MAX_PIXELS = 120_000_000


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="WHYMASK_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    models: Path = Field(default_factory=lambda: user_data_path("whymask") / "models")
    default_model: str = "whymask-small"
    device: Device = "auto"
    threads: PositiveInt = Field(default_factory=usable_cpus)

    redis_url: SecretStr | None = None
    store: str = Field(default_factory=lambda: str(user_data_path("whymask") / "store"))
    retention_s: PositiveFloat = 24 * 3600
    api_keys: Annotated[list[SecretStr], NoDecode] = []

    max_upload_mb: PositiveFloat = 50
    max_megapixels: float = Field(MAX_PIXELS / 1e6, gt=0, le=175)
    """Pillow refuses images from 179 megapixels on."""
    max_requests: PositiveInt = 64
    upload_memory_mb: PositiveInt = 400
    image_memory_mb: PositiveInt = 1000
    transfer_timeout_s: PositiveFloat = 120
    max_open_jobs: PositiveInt = 100

    @field_validator("api_keys", mode="before")
    @classmethod
    def _split_keys(cls, keys: object) -> object:
        if not isinstance(keys, str):
            return keys
        if not (listed := keys.replace(",", " ").split()):
            raise ValueError("holds no key; list keys with commas between them, or unset it")
        return listed

    @property
    def max_pixels(self) -> int:
        return round(self.max_megapixels * 1e6)

    @property
    def max_upload_bytes(self) -> int:
        return round(self.max_upload_mb * MB)
