"""The recipe for images: grey, one size, and scattering if the job asks for it."""

import math
from dataclasses import replace

import numpy as np
from PIL import Image

from fedsc.arrays import Floats, dense
from fedsc.errors import InputError
from fedsc.io.limits import require_room
from fedsc.io.options import ReadOptions
from fedsc.io.recipes.recipe import Recipe
from fedsc.io.table import Table, blocks


def resized(image: Floats, shape: tuple[int, int]) -> Floats:
    if image.shape == shape:
        return image
    return np.asarray(
        Image.fromarray(image.astype(np.float32)).resize(shape[::-1], Image.Resampling.BILINEAR)
    )


def image_features(table: Table, recipe: Recipe) -> Table:
    side = recipe.image_size
    path, options = table.origin or (None, ReadOptions())
    if path is not None and path.is_dir() and table.image_shape not in (None, (side, side)):
        from fedsc.io.formats import image_folder

        fresh = image_folder.read(path, options, side)  # resizing twice would blur
        table = replace(table, rows=fresh.rows, ids=fresh.ids, image_shape=fresh.image_shape)
    shape = table.image_shape or (math.isqrt(table.n_features),) * 2
    if shape[0] * shape[1] != table.n_features:
        raise InputError(
            f"{table.source} has {table.n_features:,} features, which are not the pixels of a square image. "
            "Give a folder of images, or an array of images x height x width."
        )
    if shape != (side, side) or table.is_sparse:
        require_room(4 * table.n_rows * side * side, table.source, options)
        pixels = np.empty((table.n_rows, side * side), np.float32)
        for block in blocks(table.rows):
            images = dense(table.rows[block]).reshape(-1, *shape)
            pixels[block] = [resized(image, (side, side)).ravel() for image in images]
        table = replace(table, rows=pixels)
    table = replace(
        table, features=None, aliases=None, image_shape=(side, side), transposed=False, lines=None
    )
    if not recipe.scattering:
        return table
    from fedsc.io.recipes.scattering import CHANNELS, scattering

    require_room(4 * table.n_rows * CHANNELS * (side // 8) ** 2, table.source, options)
    return replace(table, rows=scattering(table.rows.reshape(-1, side, side)), image_shape=None)
