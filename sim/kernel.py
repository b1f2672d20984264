"""The sample kernel: rays, element weights and a pilot in, int16 samples out.

With rays l of gain a_l, delay tau_l and direction sines (u_l, v_l), and elements m at (y_m, z_m)
wavelengths with weights w_m, subcarrier k carries

    H[k] = sum_l a_l exp(-j 2 pi k spacing tau_l) sum_m w_m exp(j 2 pi (y_m u_l + z_m v_l))

which is the paper's eq. 1 to 3 with an ideal band-limited pulse.
"""

import numpy as np
from numpy.typing import NDArray

from sim.exact import (
    Floats,
    f32,
    fft,
    gaussian,
    inlined,
    kernel,
    phasor,
    random_bits,
    times,
    unit_interval,
)

Doubles = NDArray[np.float64]
Fixed = NDArray[np.int32]

FIXED_POINT = 1 << 24
"""The sum over elements is in integers: any order gives the same bits, so it vectorises."""

# Entries of `receiver`, a plain array since that is the cheapest thing to hand to a kernel.
NOISE_RMS, CYCLES_PER_SAMPLE, RANDOM_PHASE, RANDOM_TIMING, LIMIT, CHAINS, FIRST_BIN = range(7)


@inlined
def _steer(rays: Doubles, positions: Floats, steering: Fixed) -> None:
    for path in range(len(rays)):
        u, v = f32(rays[path, 3]), f32(rays[path, 4])
        for element in range(positions.shape[1]):
            cos, sin = phasor(positions[0, element] * u + positions[1, element] * v)
            steering[path, 0, element] = np.int32(cos * f32(FIXED_POINT))
            steering[path, 1, element] = np.int32(sin * f32(FIXED_POINT))


@kernel
def steering_vectors(rays: Doubles, positions: Floats) -> Fixed:
    """[rays, 2, elements]: each element's response to each ray, in fixed point."""
    steering = np.empty((len(rays), 2, positions.shape[1]), np.int32)
    _steer(rays, positions, steering)
    return steering


@kernel
def render(
    rays: Doubles,
    positions: Floats,
    weights: Fixed,
    beams: NDArray[np.int16],
    pilot: Floats,
    twiddles: Floats,
    places: NDArray[np.uint32],
    receiver: Doubles,
    gain: float,
    key: int,
    slot: int,
    first_capture: int,
    only_chain: int,
    samples: NDArray[np.int16],
    peaks: NDArray[np.uint16],
) -> None:
    """Fill `samples` [captures, length, 2] and `peaks` [captures], a capture per entry of `beams`.

    `pilot` is [3, size]: re, im and signed number of each bin. Each chain takes an equal run of
    elements and has a converter of its own. The chains are summed, unless `only_chain` >= 0.
    """
    paths, size, length = len(rays), pilot.shape[1], samples.shape[1]
    chains = int(receiver[CHAINS])
    span = np.uint64(positions.shape[1] // chains)
    limit = f32(receiver[LIMIT])
    noise_rms = f32(receiver[NOISE_RMS] * gain / np.sqrt(chains))

    steering = np.empty((paths, 2, positions.shape[1]), np.int32)
    _steer(rays, positions, steering)
    lines = np.empty((3, size), np.float32)  # the pilot, in the order that the FFT wants
    for row in range(3):
        for k in range(size):
            lines[row, k] = pilot[row, places[k]]
    arrivals = np.empty((paths, 2, size), np.float32)
    for path in range(paths):
        re, im, delay = f32(rays[path, 0] * gain), f32(rays[path, 1] * gain), rays[path, 2]
        for k in range(size):
            cos, sin = phasor((receiver[FIRST_BIN] - lines[2, k]) * delay)
            cos, sin = times(cos, sin, lines[0, k], lines[1, k])
            arrivals[path, 0, k], arrivals[path, 1, k] = times(cos, sin, re, im)
    carrier = np.empty((2, length), np.float32)
    for n in range(length):
        carrier[0, n], carrier[1, n] = phasor(np.int32(n) * receiver[CYCLES_PER_SAMPLE])

    work = np.empty((2, 2, size), np.float32)
    wave = np.empty((2, length), np.float32)
    words = samples.reshape(len(samples), 2 * length)
    slot_key = random_bits(key, slot)
    for capture in range(len(beams)):
        beam = beams[capture]
        capture_key = random_bits(slot_key, first_capture + capture)
        phase = unit_interval(random_bits(capture_key, 0)) * f32(receiver[RANDOM_PHASE])
        timing = unit_interval(random_bits(capture_key, 1)) * f32(receiver[RANDOM_TIMING])
        for n in range(2 * length):
            words[capture, n] = 0
        peak = np.int32(0)
        for chain in range(chains):
            if only_chain >= 0 and chain != only_chain:
                continue
            for k in range(size):
                work[1, 0, k] = work[1, 1, k] = 0
            first = np.uint64(chain) * span
            for path in range(paths):
                sum_re = sum_im = 0
                for element in range(first, first + span):
                    term_re, term_im = times(
                        np.int64(weights[beam, 0, element]),
                        np.int64(weights[beam, 1, element]),
                        np.int64(steering[path, 0, element]),
                        np.int64(steering[path, 1, element]),
                    )
                    sum_re += term_re
                    sum_im += term_im
                re, im = f32(sum_re / FIXED_POINT**2), f32(sum_im / FIXED_POINT**2)
                for k in range(size):
                    add_re, add_im = times(arrivals[path, 0, k], arrivals[path, 1, k], re, im)
                    work[1, 0, k] += add_re
                    work[1, 1, k] += add_im
            # Swapping re and im on the way in and out makes the DFT its own inverse.
            for k in range(size):
                cos, sin = phasor(phase - lines[2, k] * timing)
                work[0, 1, k], work[0, 0, k] = times(work[1, 0, k], work[1, 1, k], cos, sin)
            row = fft(work, twiddles)
            for period in range(length // size):
                start = np.uint64(period * size)
                for m in range(np.uint64(size)):
                    wave[0, start + m], wave[1, start + m] = work[row, 1, m], work[row, 0, m]
            noise_key = random_bits(capture_key, 2 + chain)
            for n in range(length):
                re, im = times(wave[0, n], wave[1, n], carrier[0, n], carrier[1, n])
                noise_re, noise_im = gaussian(random_bits(noise_key, n))
                i = np.int32(np.rint(min(max(re + noise_rms * noise_re, -limit), limit)))
                q = np.int32(np.rint(min(max(im + noise_rms * noise_im, -limit), limit)))
                words[capture, 2 * n] += i
                words[capture, 2 * n + 1] += q
                peak = max(peak, np.int32(max(abs(i), abs(q))))
        peaks[capture] = peak
