"""A folder of images. Each is a row of grey pixels, and the folder that it lies in is an annotation."""

import os
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fedsc.arrays import Floats
from fedsc.errors import InputError
from fedsc.io.features import shared_order
from fedsc.io.limits import require_room
from fedsc.io.options import ReadOptions
from fedsc.io.table import Table
from fedsc.io.text import readable
from fedsc.words import counted, listed

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".pgm", ".ppm", ".pbm", ".webp")
# Pillow picks a decoder by content, and some of its others start programs.
_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "PPM", "WEBP")
# Images that are larger, or of several sizes, are held at this size until the recipe names its own.
_LARGEST_SIDE = 64


def read(path: Path, options: ReadOptions, side: int | None = None) -> Table:
    found = []
    for folder, folders, files in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        found += [
            Path(folder, name).relative_to(path).as_posix() for name in files if not name.startswith(".")
        ]
    names = shared_order(sorted(name for name in found if name.lower().endswith(_SUFFIXES)))
    if not names:
        raise InputError(f"{path} is a folder with no images and no 10x matrix.mtx. Pass a file in it.")
    notes = [f"Read {counted(len(names), 'image')} as grey pixels from 0 to 1."]
    if side is None and options.noised:
        raise InputError(
            f"{path} is a folder of images. With --epsilon, no image may set the size of the others, so the "
            "job needs --recipe images."
        )
    if side is None:
        sizes = {_upright_shape(path / name) for name in names}
        shape = next(iter(sizes))
        if len(sizes) > 1 or shape[0] * shape[1] > 4 * _LARGEST_SIDE**2:
            shape = (_LARGEST_SIDE, _LARGEST_SIDE)
            notes.append(f"They are resized to {shape[0]} x {shape[1]}, unless --recipe images gives a size.")
    else:
        shape = (side, side)
    if others := sorted(set(found) - set(names)):
        notes.append(f"Skipped, as not images: {listed(others)}.")
    require_room(4 * len(names) * shape[0] * shape[1], path, options)
    rows = np.empty((len(names), shape[0] * shape[1]), np.float32)
    for row, name in zip(rows, names, strict=True):
        with readable(path / name, "an image"), _open(path / name) as image:
            row[:] = resized(_grey(ImageOps.exif_transpose(image)), shape).ravel()
    folders_of = np.array([name.rpartition("/")[0] for name in names], object)
    annotations = {"folder": folders_of} if any(folders_of) else {}
    return Table(rows=rows, ids=names, notes=tuple(notes), annotations=annotations, image_shape=shape)


def resized(image: Floats, shape: tuple[int, int]) -> Floats:
    if image.shape == shape:
        return image
    return np.asarray(
        Image.fromarray(image.astype(np.float32)).resize(shape[::-1], Image.Resampling.BILINEAR)
    )


def _open(path: Path) -> Image.Image:
    with warnings.catch_warnings():
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        return Image.open(path, formats=_DECODERS)


def _upright_shape(path: Path) -> tuple[int, int]:
    with readable(path, "an image"), _open(path) as image:
        on_its_side = image.getexif().get(0x0112, 1) > 4
        return (image.width, image.height) if on_its_side else (image.height, image.width)


def _grey(image: Image.Image) -> Floats:
    if image.mode == "F":
        return np.asarray(image)
    if image.mode.startswith("I"):  # converting 16 bits to "L" would clip them
        return np.asarray(image, np.float32) / 65535
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("L"), np.float32) / 255
