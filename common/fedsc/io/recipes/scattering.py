"""The 2-D scattering transform of Bruna and Mallat (2013), with Morlet wavelets at 3 scales and 8 angles."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from fedsc.arrays import Floats
from fedsc.errors import InputError
from fedsc.resources import parallel_map

_SCALES, _ANGLES = 3, 8
_STEP = 2**_SCALES
CHANNELS = 1 + _SCALES * _ANGLES + _ANGLES**2 * _SCALES * (_SCALES - 1) // 2
# Pixels in one task: its largest array then stays in the processor's cache.
_TASK_PIXELS = 4096
Spectra = NDArray[np.complexfloating[Any, Any]]


def scattering(images: NDArray[Any]) -> Floats:
    """Features of grey images, with each image's channels scaled by their largest absolute values.

    Images x height x width give images x (217 * height / 8 * width / 8): 3,472 at 32 x 32. The height
    and the width are multiples of 8, from 16. Filters, padding and order are those of Kymatio.
    """
    if images.ndim != 3 or any(side % _STEP or side < 2 * _STEP for side in images.shape[1:]):
        raise InputError(
            f"Scattering takes images x height x width, with sides of 16, 24, 32, ..., not {images.shape}."
        )
    count, height, width = images.shape
    features = np.empty((count, CHANNELS * (height // _STEP) * (width // _STEP)), np.float32)
    size = max(1, _TASK_PIXELS // (height * width))

    def transform(start: int) -> None:
        channels = _channels(np.asarray(images[start : start + size], np.float32))
        peaks = np.abs(channels).max(axis=2, keepdims=True)
        # What a blank image leaves in a wavelet channel is rounding error, which must not be scaled up.
        peaks[peaks <= 1e-6 * peaks[:, :1]] = np.inf
        features[start : start + size] = (channels / peaks).reshape(len(channels), -1)

    parallel_map(transform, range(0, count, size), step="Scattering" if count > 1000 else None)
    return features


def _channels(images: Floats) -> Floats:
    padded = np.pad(images, ((0, 0), (_STEP, _STEP), (_STEP, _STEP)), "reflect")
    shape = padded.shape[1:]
    spectra = fft.fft2(padded)
    first, second = [], []
    for scale in range(_SCALES):
        waves = _moduli(spectra, _wavelets(shape, scale, 0), 2**scale)
        first.append(_averages(waves, shape, scale))
        if coarser := range(scale + 1, _SCALES):
            inner = fft.fft2(waves)
            moduli = (_moduli(inner, _wavelets(shape, j, scale), 2 ** (j - scale)) for j in coarser)
            parts = [_averages(part, shape, j) for part, j in zip(moduli, coarser, strict=True)]
            second.append(np.concatenate(parts, axis=2).reshape(len(images), -1, parts[0].shape[-1]))
    return np.concatenate([_averages(padded[:, None], shape, 0), *first, *second], axis=1)


def _moduli(spectra: Spectra, wavelets: Floats, step: int) -> Floats:
    """|signal * wavelet| for each angle, at every `step`th pixel.

    Subsampling folds a spectrum onto itself, so filtering and folding are together one small matrix for
    each frequency that is left, and the full-size products are never formed.
    """
    *batch, height, width = spectra.shape
    small = (height // step, width // step)
    if step == 1:
        filtered = spectra[..., None, :, :] * wavelets
    else:
        signals = spectra.reshape(-1, step, small[0], step, small[1]).transpose(2, 4, 1, 3, 0)
        signals = np.ascontiguousarray(signals).reshape(*small, step * step, -1)
        weights = wavelets.reshape(_ANGLES, step, small[0], step, small[1]).transpose(2, 4, 0, 1, 3)
        weights = weights.reshape(*small, _ANGLES, step * step) / step**2
        filtered = (weights @ signals.view(np.float32)).view(np.complex64)
        moduli = np.abs(fft.ifft2(filtered, axes=(0, 1), overwrite_x=True))
        return np.ascontiguousarray(moduli.transpose(3, 2, 0, 1)).reshape(*batch, _ANGLES, *small)
    result: Floats = np.abs(fft.ifft2(filtered, overwrite_x=True))
    return result


def _averages(signals: Floats, shape: tuple[int, ...], level: int) -> Floats:
    """Blur, subsample and crop. So few values are left that a matrix a side beats a Fourier transform."""
    down, across = _blur(shape[0], level), _blur(shape[1], level)
    narrow = (signals.reshape(-1, signals.shape[-1]) @ across.T).reshape(-1, signals.shape[-2], len(across))
    averages: Floats = down @ narrow
    return averages.reshape(*signals.shape[:-2], -1)


@cache
def _blur(size: int, level: int) -> Floats:
    sigma = 0.8 * 2 ** (_SCALES - 1)
    offsets = np.arange(size)[:, None] + size * np.arange(-2, 3)
    gaussian = np.exp(-(offsets**2) / (2 * sigma**2)).sum(axis=1) / np.sqrt(2 * np.pi * sigma**2)
    small = size >> level
    kernel = fft.ifft(_low_frequencies(fft.fft(gaussian).real, small, 0)).real
    centres = np.arange(0, small, _STEP >> level)[1:-1]
    matrix: Floats = kernel[(centres[:, None] - np.arange(small)) % small].astype(np.float32)
    return matrix


@cache
def _wavelets(shape: tuple[int, ...], scale: int, level: int) -> Floats:
    """The spectra of one scale's wavelets, for signals that are already subsampled `level` times."""
    sigma, frequency, slant = 0.8 * 2**scale, 0.75 * np.pi / 2**scale, 4 / _ANGLES
    y, x = np.mgrid[-2 * shape[0] : 3 * shape[0], -2 * shape[1] : 3 * shape[1]]
    spectra = []
    for angle in (_ANGLES // 2 - 1 - np.arange(_ANGLES)) * np.pi / _ANGLES:
        along, beside = y * np.cos(angle) + x * np.sin(angle), x * np.cos(angle) - y * np.sin(angle)
        bell = np.exp(-(along**2 + (slant * beside) ** 2) / (2 * sigma**2)) * slant / (2 * np.pi * sigma**2)
        wave, bell = (
            part.reshape(5, shape[0], 5, shape[1]).sum(axis=(0, 2))
            for part in (bell * np.exp(1j * frequency * along), bell)
        )
        spectra.append(fft.fft2(wave - bell * wave.sum() / bell.sum()).real)
    cropped = _low_frequencies(
        _low_frequencies(np.array(spectra), shape[0] >> level, 1), shape[1] >> level, 2
    )
    return np.asarray(cropped, np.float32)


def _low_frequencies(spectrum: Floats, count: int, axis: int) -> Floats:
    return np.asarray(spectrum.take(np.r_[: count // 2, -count // 2 : 0], axis=axis))
