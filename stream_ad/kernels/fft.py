"""Cross-correlation by FFT, for many signals at once.

A tile is a (2 * size, LANES) float32 array, `size` being a power of two. Each column is one complex
signal: row 2t holds the real part at time t, and row 2t + 1 the imaginary part. Spectra stay in
bit-reversed order, since they are only multiplied and transformed back.
"""

import math

import numpy as np

from stream_ad.kernels.jit import kernel
from stream_ad.kernels.lanes import load, repeat, store


@kernel
def fill_twiddles(twiddles: np.ndarray) -> None:
    """Fill `size` floats with the real and imaginary parts of the roots of unity, in bit-reversed order."""
    twiddles[0], twiddles[1] = 1.0, 0.0
    done = 2
    while done < len(twiddles):
        cos, sin = math.cos(math.pi / done), -math.sin(math.pi / done)
        for i in range(0, done, 2):
            twiddles[done + i] = twiddles[i] * cos - twiddles[i + 1] * sin
            twiddles[done + i + 1] = twiddles[i] * sin + twiddles[i + 1] * cos
        done *= 2


@kernel
def transform(tile: np.ndarray, twiddles: np.ndarray) -> None:
    """Replace each signal with its spectrum."""
    blocks, half = 1, len(tile) >> 1
    while half > 1:
        for block in range(blocks):
            cos, sin = repeat(twiddles[2 * block]), repeat(twiddles[2 * block + 1])
            for a in range(2 * block * half, (2 * block + 1) * half, 2):
                b = a + half
                a_re, a_im, b_re, b_im = load(tile, a), load(tile, a + 1), load(tile, b), load(tile, b + 1)
                turned_re, turned_im = b_re * cos - b_im * sin, b_re * sin + b_im * cos
                store(tile, a, a_re + turned_re)
                store(tile, a + 1, a_im + turned_im)
                store(tile, b, a_re - turned_re)
                store(tile, b + 1, a_im - turned_im)
        blocks, half = blocks << 1, half >> 1


@kernel
def correlate(
    spectra: np.ndarray, others: np.ndarray, column: int, twiddles: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` at time s to `size * sum(signal[t + s] * other[t])`, where t + s wraps around.

    `other` is the real signal whose spectrum is in that column of `others`. As it is real, the real and
    imaginary parts of `signal` do not mix, and so can carry two unrelated series.
    """
    for a in range(0, len(out), 2):
        re, im = load(spectra, a), load(spectra, a + 1)
        other_re, other_im = repeat(others[a, column]), repeat(others[a + 1, column])
        store(out, a, re * other_re + im * other_im)
        store(out, a + 1, im * other_re - re * other_im)

    blocks, half = len(out) >> 2, 2
    while blocks:
        for block in range(blocks):
            cos, sin = repeat(twiddles[2 * block]), repeat(twiddles[2 * block + 1])
            for a in range(2 * block * half, (2 * block + 1) * half, 2):
                b = a + half
                a_re, a_im, b_re, b_im = load(out, a), load(out, a + 1), load(out, b), load(out, b + 1)
                gap_re, gap_im = a_re - b_re, a_im - b_im
                store(out, a, a_re + b_re)
                store(out, a + 1, a_im + b_im)
                store(out, b, gap_re * cos + gap_im * sin)
                store(out, b + 1, gap_im * cos - gap_re * sin)
        blocks, half = blocks >> 1, half << 1
