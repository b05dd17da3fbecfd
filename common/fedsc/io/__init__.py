"""Reading a site's file, preparing its rows, and saving what comes back. Readers load when they are used."""

from fedsc.io.feature_list import read_feature_list
from fedsc.io.features import feature_digest
from fedsc.io.frames import from_frame
from fedsc.io.labels import write_labels
from fedsc.io.model_file import SavedModel, load_model, save_model
from fedsc.io.options import ReadOptions
from fedsc.io.reading import read_table
from fedsc.io.recipes.preparation import prepare
from fedsc.io.recipes.recipe import Recipe
from fedsc.io.table import Table

__all__ = [
    "ReadOptions",
    "Recipe",
    "SavedModel",
    "Table",
    "feature_digest",
    "from_frame",
    "load_model",
    "prepare",
    "read_feature_list",
    "read_table",
    "save_model",
    "write_labels",
]
