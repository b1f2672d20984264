"""Typed, frozen settings from TOML."""

from hil.config.files import dump_config, load_config, parse_assignments, preset_names
from hil.config.schema import Config

__all__ = ["Config", "dump_config", "load_config", "parse_assignments", "preset_names"]
