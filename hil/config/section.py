"""The base of every table in a config, and the limits on input."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

MAX_NODES = 256
MAX_ELEMENTS = 4096
MAX_BEAMS = 8192
MAX_CAPTURE_SAMPLES = 65536
MAX_MESSAGE_BYTES = 256 << 20
MAX_SLOTS = 2_000_000_000
MAX_CONFIG_BYTES = 4 << 20


class Section(BaseModel):
    """A field's docstring is its help, in error messages and in the config reference."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _no_switch_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        if (
            isinstance(value, bool)
            and cls.model_fields[str(info.field_name)].annotation is not bool
        ):
            raise ValueError("this key is not a switch")
        return value
