"""The sample kernel: rays, element weights and a pilot in, int16 samples out.

With rays l of gain a_l, delay tau_l and direction sines (u_l, v_l), and elements m at (y_m, z_m)
wavelengths with weights w_m, subcarrier k carries

    H[k] = sum_l a_l exp(-j 2 pi k spacing tau_l) sum_m w_m exp(j 2 pi (y_m u_l + z_m v_l))

which is the paper's eq. 1 to 3 with an ideal band-limited pulse.
"""

import numpy as np
from numpy.typing import NDArray

from ..compiling import helper, kernel
from .beamforming import BUNDLE, FIXED_POINT, Wide, beamform, steer
from .exact import Doubles, Floats, cosines_and_sines, doubled, f32, half_angle, times
from .fft import aligned, block_rows, fft, fft_room
from .impaired import convert_impaired
from .noise import Keys, draw_noise, random_bits, unit_interval
from .patterns import look_up

# Entries of `receiver`, a plain array since that is the cheapest thing to hand to a kernel.
NOISE_RMS, CYCLES_PER_SAMPLE, RANDOM_PHASE, RANDOM_TIMING, LIMIT, FIRST_BIN = range(6)
# Columns of `copies`. CYCLES stands in for the receiver's CYCLES_PER_SAMPLE.
GAIN, KEY, SLOT, FIRST_CAPTURE, CYCLES, COLUMNS = range(6)


@kernel
def render(
    rays: Doubles,
    positions: Floats,
    weights: Wide,
    beam_terms: Wide,
    patterns: Floats | None,
    beams: NDArray[np.int16],
    pilot: Floats,
    twiddles: Floats,
    receiver: Doubles,
    faults: Doubles | None,
    gain: float,
    key: int,
    slot: int,
    first_capture: int,
    only_chain: int,
    copies: Doubles,
    samples: NDArray[np.int16],
    peaks: NDArray[np.uint16],
) -> None:
    """Fill `samples` [captures, length, 2] and `peaks` [captures], a capture per entry of `beams`.

    `rays` is [slots, paths, 5] from `slot` on, and each slot takes an equal run of the captures.
    `pilot` is [3, size]: re, im and signed number of each bin, in the order that `fft` wants.
    `positions` is [chains, 2, elements]. Each chain has a converter of its own, and their codes
    are summed, unless `only_chain` >= 0. Any `patterns` stand in for the weights. `faults` are
    those of `convert_impaired`. Where either is None, its code is not compiled.
    Unless `copies` [slots, COLUMNS] is empty, each slot is of another world, with those settings.
    """
    size, length, chains, pairs = pilot.shape[1], samples.shape[1], len(positions), weights.shape[3]
    paths, per_slot = -(-rays.shape[1] // BUNDLE) * BUNDLE, len(beams) // len(rays)
    block = block_rows(length, per_slot)
    cycles, limit = receiver[CYCLES_PER_SAMPLE], f32(receiver[LIMIT])

    # A cache line between long rows keeps them from evicting each other.
    stride = pairs + 8 * (pairs > 256)
    responses = aligned(paths * 3 * stride, np.int64).reshape(3, paths, stride)
    ray_terms, gains = np.empty((paths, 3), np.int64), np.empty((per_slot, paths, 2), np.int64)
    arrivals = aligned(2 * paths * size, np.float32).reshape(2, paths, size)
    keys, noise_keys = np.empty(block, np.uint64), np.empty(block, np.uint64)
    bits, room = aligned(block * length, np.uint64), fft_room(block, size)
    steps = aligned(3 * max(len(bits), 2 * pairs), np.float32).reshape(3, -1)
    radius, cos, sin = steps[0], steps[1], steps[2]
    carrier = aligned(2 * length, np.float32).reshape(2, length)
    words = samples.reshape(len(samples), 2 * length)

    for step in range(len(rays)):
        now = slot + step
        if len(copies):
            gain, cycles, key = copies[step, GAIN], copies[step, CYCLES], int(copies[step, KEY])
            now, first_capture = int(copies[step, SLOT]), int(copies[step, FIRST_CAPTURE])
        if step == 0 or len(copies):
            _carrier(cycles, carrier[0], carrier[1])
        noise_rms = f32(receiver[NOISE_RMS] * gain / np.sqrt(chains))
        _arrive(rays[step], pilot, receiver[FIRST_BIN], gain, arrivals[0], arrivals[1])
        slot_key, start = random_bits(key, now), step * per_slot
        _clear(words[start : start + per_slot], peaks[start : start + per_slot])
        for chain in range(chains):
            if only_chain >= 0 and chain != only_chain:
                continue
            if patterns is not None:
                chosen = beams[start : start + per_slot]
                look_up(patterns, rays[step], chosen, FIXED_POINT**2 / chains, gains)
            else:
                steer(rays[step], positions[chain], cos, sin, responses, ray_terms)
                for number in range(per_slot):
                    at = beams[start + number], chain
                    beamform(weights[at], beam_terms[at], responses, ray_terms, gains[number])
            for number in range(0, per_slot, block):
                count = min(block, per_slot - number)
                for row in range(count):
                    keys[row] = random_bits(slot_key, first_capture + number + row)
                    noise_keys[row] = random_bits(keys[row], 2 + chain)
                _combine(gains[number : number + count], arrivals, room[1, 0], room[1, 1])
                # Swapping re and im on the way in and out makes the DFT its own inverse.
                _free_run(room[1], keys[:count], pilot[2], receiver, room[0, 1], room[0, 0])
                waves = room[fft(room, count, twiddles)]
                draw_noise(noise_keys[:count], length, bits, radius, cos, sin)
                own = slice(start + number, start + number + count)
                if faults is not None:
                    convert_impaired(
                        waves, (radius, cos, sin), keys, cycles,
                        faults, noise_rms, limit, words[own], peaks[own],
                    )  # fmt: skip
                else:
                    _convert(
                        waves, carrier, radius, cos, sin, noise_rms, limit, words[own], peaks[own]
                    )


@helper
def _carrier(cycles_per_sample: float, cos: Floats, sin: Floats) -> None:
    for n in range(len(cos)):
        cos[n] = half_angle(np.int32(n) * cycles_per_sample)
    cosines_and_sines(cos, sin, len(cos))
    for n in range(len(cos)):
        cos[n], sin[n] = doubled(cos[n], sin[n])


@helper
def _arrive(
    rays: Doubles, pilot: Floats, first_bin: float, gain: float, re: Floats, im: Floats
) -> None:
    """The pilot's spectrum [paths, size] as it comes along each ray."""
    size = pilot.shape[1]
    for path in range(len(rays), len(re)):  # absent rays, whose gains are then of no account
        for k in range(size):
            re[path, k] = im[path, k] = f32(0)
    for path in range(len(rays)):
        delay = rays[path, 2]
        for k in range(size):
            re[path, k] = half_angle((first_bin - pilot[2, k]) * delay)
    for path in range(len(rays)):
        cosines_and_sines(re[path], im[path], size)
    for path in range(len(rays)):
        ray_re, ray_im = f32(rays[path, 0] * gain), f32(rays[path, 1] * gain)
        for k in range(size):
            x, y = doubled(re[path, k], im[path, k])
            x, y = times(x, y, pilot[0, k], pilot[1, k])
            re[path, k], im[path, k] = times(x, y, ray_re, ray_im)


@helper
def _combine(gains: Wide, arrivals: Floats, re: Floats, im: Floats) -> None:
    """The spectra [captures, size] behind the beams that have `gains` [captures, paths, 2]."""
    for row in range(len(gains)):
        for first in range(0, arrivals.shape[1], BUNDLE):
            rays_re, rays_im, own = arrivals[0, first:], arrivals[1, first:], gains[row, first:]
            # Read before the loop, whose stores might change them for all the compiler knows.
            bundle = _gain(own, 0), _gain(own, 1), _gain(own, 2), _gain(own, 3), _gain(own, 4)
            for k in range(re.shape[1]):
                sum_re, sum_im = (re[row, k], im[row, k]) if first else (f32(0), f32(0))
                for ray in range(BUNDLE):
                    gain_re, gain_im = bundle[ray]
                    x, y = times(rays_re[ray, k], rays_im[ray, k], gain_re, gain_im)
                    sum_re, sum_im = sum_re + x, sum_im + y
                re[row, k], im[row, k] = sum_re, sum_im


@helper
def _gain(gains: Wide, ray: int) -> tuple[np.float32, np.float32]:
    return f32(gains[ray, 0] / FIXED_POINT**2), f32(gains[ray, 1] / FIXED_POINT**2)


@helper
def _free_run(
    spectra: Floats, keys: Keys, bins: Floats, receiver: Doubles, re: Floats, im: Floats
) -> None:
    """Give each of `spectra` [2, captures, size] a carrier phase and a timing of its own."""
    for row in range(len(keys)):
        key = keys[row]
        phase = unit_interval(np.int32(random_bits(key, 0))) * f32(receiver[RANDOM_PHASE])
        timing = unit_interval(np.int32(random_bits(key, 1))) * f32(receiver[RANDOM_TIMING])
        for k in range(len(bins)):
            re[row, k] = half_angle(phase - bins[k] * timing)
    for row in range(len(keys)):
        cosines_and_sines(re[row], im[row], len(bins))
    for row in range(len(keys)):
        for k in range(len(bins)):
            cos, sin = doubled(re[row, k], im[row, k])
            re[row, k], im[row, k] = times(spectra[0, row, k], spectra[1, row, k], cos, sin)


@helper
def _clear(words: NDArray[np.int16], peaks: NDArray[np.uint16]) -> None:
    for row in range(len(words)):
        peaks[row] = 0
        for n in range(words.shape[1]):
            words[row, n] = 0


@helper
def _convert(
    waves: Floats,
    carrier: Floats,
    radius: Floats,
    cos: Floats,
    sin: Floats,
    noise_rms: float,
    limit: float,
    words: NDArray[np.int16],
    peaks: NDArray[np.uint16],
) -> None:
    """Repeat `waves` (im, then re) on the carrier, with noise, and add their codes to `words`."""
    size, length, one = np.uint64(waves.shape[2]), np.uint64(carrier.shape[1]), np.uint64(1)
    for row in range(len(words)):
        peak, noise = np.int32(peaks[row]), np.uint64(row) * length
        for start in range(np.uint64(0), length, size):
            for m in range(size):
                n = start + m
                re, im = times(waves[1, row, m], waves[0, row, m], carrier[0, n], carrier[1, n])
                x, y = doubled(cos[noise + n], sin[noise + n])
                re += noise_rms * (radius[noise + n] * x)
                im += noise_rms * (radius[noise + n] * y)
                i = np.int32(np.rint(min(max(re, -limit), limit)))
                q = np.int32(np.rint(min(max(im, -limit), limit)))
                words[row, n + n] += i
                words[row, n + n + one] += q
                peak = np.int32(max(peak, np.int32(max(abs(i), abs(q)))))
        peaks[row] = peak
