"""The recipe for images: grey, one size, and scattering if the job asks for it."""

import math
from dataclasses import replace

import numpy as np

from fedsc.arrays import blocks, dense
from fedsc.errors import InputError
from fedsc.io.formats.image_folder import resized
from fedsc.io.limits import require_room
from fedsc.io.recipes.recipe import Recipe
from fedsc.io.table import Table


def image_features(table: Table, recipe: Recipe) -> Table:
    side = recipe.image_size
    shape = table.image_shape or (math.isqrt(table.n_features),) * 2
    if shape[0] * shape[1] != table.n_features:
        raise InputError(
            f"{table.source} has {table.n_features:,} features, which are not the pixels of a square image. "
            "Give a folder of images, or an array of images x height x width."
        )
    if shape != (side, side) or table.is_sparse:
        require_room(4 * table.n_rows * side * side, table.source, table.options)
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

    require_room(4 * table.n_rows * CHANNELS * (side // 8) ** 2, table.source, table.options)
    return replace(table, rows=scattering(table.rows.reshape(-1, side, side)), image_shape=None)
