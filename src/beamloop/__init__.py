"""A hardware-in-the-loop testbed for learned, coordinated mmWave beamforming.

`__init__.pyi` lists the public names. Each is imported when it is first used.
"""

from typing import Any

import lazy_loader
import wrapt

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


class _SingleOnly(tuple[Any, ...]):
    """Wrappers that `make` applies. `make_vec` refuses a native environment if it counts any."""

    def __len__(self) -> int:
        return 0


@wrapt.when_imported("gymnasium")
def _register(gymnasium: Any) -> None:
    """Whichever is imported first, and without making others wait for Gymnasium."""
    single, vector = "beamloop.hil.environments.single", "beamloop.hil.environments.vector"
    limit = gymnasium.envs.registration.WrapperSpec("Limit", f"{single}:defer_to_time_limit", {})
    gymnasium.register(
        "beamloop/Beams-v0",
        f"{single}:BeamEnv",
        additional_wrappers=_SingleOnly([limit]),
        vector_entry_point=f"{vector}:BeamVectorEnv",
    )
