"""Configuration, from environment variables that start with THETALINE_."""

from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="THETALINE_", env_ignore_empty=True)

    database_url: str = Field(default_factory=lambda: f"sqlite:///{Path.cwd() / 'thetaline.db'}")
    sweep_seconds: float = Field(default=10, gt=0)
    """How often each worker looks for sessions to expire."""
