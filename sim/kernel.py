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

    `rays` is [slots, paths, 5] from `slot` on, and each slot takes an equal run of the captures.
    `pilot` is [3, size]: re, im and signed number of each bin. Each chain takes an equal run of
    elements and has a converter of its own. The chains are summed, unless `only_chain` >= 0.
    """
    paths, size, length = rays.shape[1], pilot.shape[1], samples.shape[1]
    chains, per_slot = int(receiver[CHAINS]), len(beams) // len(rays)
    span = positions.shape[1] // chains
    noise_rms = f32(receiver[NOISE_RMS] * gain / np.sqrt(chains))
    steering = np.empty((paths, 2, positions.shape[1]), np.int32)
    arrivals = np.empty((paths, 2, size), np.float32)
    work = np.empty((2, 2, size), np.float32)
    words = samples.reshape(len(samples), 2 * length)
    lines = np.empty((3, size), np.float32)  # the pilot, in the order that the FFT wants
    for row in range(3):
        for k in range(size):
            lines[row, k] = pilot[row, places[k]]
    carrier = np.empty((2, length), np.float32)
    for n in range(length):
        carrier[0, n], carrier[1, n] = phasor(np.int32(n) * receiver[CYCLES_PER_SAMPLE])

    for step in range(len(rays)):
        _steer(rays[step], positions, steering)
        _arrive(rays[step], lines, receiver[FIRST_BIN], gain, arrivals)
        slot_key = random_bits(key, slot + step)
        for number in range(per_slot):
            capture, capture_key = (
                step * per_slot + number,
                random_bits(slot_key, first_capture + number),
            )
            phase = unit_interval(random_bits(capture_key, 0)) * f32(receiver[RANDOM_PHASE])
            timing = unit_interval(random_bits(capture_key, 1)) * f32(receiver[RANDOM_TIMING])
            own, peak = words[capture], 0
            for n in range(2 * length):
                own[n] = 0
            for chain in range(chains):
                if only_chain < 0 or chain == only_chain:
                    _combine(weights[beams[capture]], steering, chain * span, span, arrivals, work)
                    # Swapping re and im on the way in and out makes the DFT its own inverse.
                    for k in range(size):
                        cos, sin = phasor(phase - lines[2, k] * timing)
                        work[0, 1, k], work[0, 0, k] = times(work[1, 0, k], work[1, 1, k], cos, sin)
                    wave, noise_key = work[fft(work, twiddles)], random_bits(capture_key, 2 + chain)
                    limit = f32(receiver[LIMIT])
                    peak = max(peak, _convert(wave, carrier, noise_key, noise_rms, limit, own))
            peaks[capture] = peak


@inlined
def _arrive(rays: Doubles, lines: Floats, first_bin: float, gain: float, arrivals: Floats) -> None:
    """The pilot's spectrum as it comes along each ray."""
    for path in range(len(rays)):
        re, im, delay = f32(rays[path, 0] * gain), f32(rays[path, 1] * gain), rays[path, 2]
        for k in range(lines.shape[1]):
            cos, sin = phasor((first_bin - lines[2, k]) * delay)
            cos, sin = times(cos, sin, lines[0, k], lines[1, k])
            arrivals[path, 0, k], arrivals[path, 1, k] = times(cos, sin, re, im)


@inlined
def _combine(
    weights: Fixed, steering: Fixed, first: int, count: int, arrivals: Floats, work: Floats
) -> None:
    """Put the spectrum through `count` elements from `first` in `work[1]`."""
    for k in range(work.shape[2]):
        work[1, 0, k] = work[1, 1, k] = 0
    for path in range(len(steering)):
        sum_re = sum_im = 0
        for element in range(np.uint64(first), np.uint64(first + count)):
            term_re, term_im = times(
                np.int64(weights[0, element]),
                np.int64(weights[1, element]),
                np.int64(steering[path, 0, element]),
                np.int64(steering[path, 1, element]),
            )
            sum_re += term_re
            sum_im += term_im
        re, im = f32(sum_re / FIXED_POINT**2), f32(sum_im / FIXED_POINT**2)
        for k in range(work.shape[2]):
            add_re, add_im = times(arrivals[path, 0, k], arrivals[path, 1, k], re, im)
            work[1, 0, k] += add_re
            work[1, 1, k] += add_im


@inlined
def _convert(
    wave: Floats,
    carrier: Floats,
    key: int,
    noise_rms: float,
    limit: float,
    words: NDArray[np.int16],
) -> int:
    """Repeat `wave` (im, then re) on the carrier, with noise, and add its codes to `words`."""
    size, one, peak = np.uint64(wave.shape[1]), np.uint64(1), np.int32(0)
    for period in range(carrier.shape[1] // wave.shape[1]):
        start = np.uint64(period) * size
        for m in range(size):
            n = start + m
            re, im = times(wave[1, m], wave[0, m], carrier[0, n], carrier[1, n])
            noise_re, noise_im = gaussian(random_bits(key, n))
            i = np.int32(np.rint(min(max(re + noise_rms * noise_re, -limit), limit)))
            q = np.int32(np.rint(min(max(im + noise_rms * noise_im, -limit), limit)))
            words[n + n] += i
            words[n + n + one] += q
            peak = np.int32(max(peak, np.int32(max(abs(i), abs(q)))))
    return int(peak)
