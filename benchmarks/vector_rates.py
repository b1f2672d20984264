"""Steps a second of the vector environment on `paper`: the rows of `speed --only vector`.

python -m benchmarks.vector_rates prints the time and memory of a copy among more and more.
"""

import time
import tracemalloc
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np

from benchmarks import released
from benchmarks.rows import Row, Timer, faster, interleaved

COPIES = 128
STEPS = 256
"""A whole block of rays, so that every timing holds its share of tracing."""
SINGLE = """
import time, gymnasium, numpy as np
env = gymnasium.make("hil.study.environment:beamloop/Beams-v0", config="paper")
env.reset(seed=0)
actions = np.random.default_rng(0).integers(16, size=(1024, 4))

def timed():
    start = time.perf_counter()
    for action in actions:
        if env.step(action)[3]:
            env.reset()
    return (time.perf_counter() - start) / len(actions) * 1e6

timed()
"""


def make(copies: int, processes: int = 1) -> gymnasium.vector.VectorEnv:
    """In this mode every step is a slot, so none is counted that only resets."""
    options = {"config": "paper", "autoreset_mode": "SameStep", "processes": processes}
    envs = gymnasium.make_vec("beamloop:beamloop/Beams-v0", copies, **options)
    envs.reset(seed=0)
    return envs


def timer(step: Callable[[Any], Any], copies: int = COPIES) -> tuple[Timer, float]:
    """Gives microseconds for a copy's step. With it comes the mean reward of its warm-up."""
    actions = np.random.default_rng(0).integers(16, size=(STEPS, copies, 4))

    def step_us() -> float:
        start = time.perf_counter()
        for own in actions:
            step(own)
        return (time.perf_counter() - start) / (STEPS * copies) * 1e6

    return step_us, np.mean([np.asarray(step(own)[1]) for own in actions[:32]])


def rate(step_us: float) -> str:
    return f"{round(1e6 / step_us, -2):,.0f} steps/s"


def rows(options: Namespace) -> Iterator[Row]:
    from benchmarks.sionna_copies import SionnaCopies

    with (
        closing(make(COPIES)) as alone,
        closing(make(COPIES, processes=2)) as shared,
        released.timer(SINGLE, released=True) as single,
    ):
        (ours, reward), (both, _) = timer(alone.step), timer(shared.step)
        peer, peers_reward = timer(SionnaCopies(COPIES).step)
        assert abs(peers_reward / reward - 1) < 0.02, "the peer must solve the same task"
        single_us, one_us, two_us, peer_us = interleaved(single, ours, both, peer, repeats=3)
    work = f"A vector environment of {COPIES} copies, on one core"
    yield faster(work, one_us, f"One environment of {released.NAME}", single_us, 12, rate)
    yield faster("The same", one_us, "Sionna PHY, batched", peer_us, 3, rate)
    yield faster("The same on two cores", two_us, "One core", one_us, 1.7, rate)


def main() -> None:
    make(1).close()  # loads the kernels
    for copies in (COPIES, 10 * COPIES):
        start = time.perf_counter()
        with closing(make(copies)) as envs:
            start_ms = (time.perf_counter() - start) / copies * 1e3
            step_us = timer(envs.step, copies)[0]()
        tracemalloc.start()
        with closing(make(copies)) as envs:
            envs.step(envs.action_space.sample())
        peak_kb = tracemalloc.get_traced_memory()[1] / copies / 1e3
        tracemalloc.stop()
        print(
            f"{copies:,}: a copy takes {start_ms:.1f} ms to start, {step_us:.1f} us a step", end=""
        )
        print(f" and {peak_kb:.0f} kB")


if __name__ == "__main__":
    main()
