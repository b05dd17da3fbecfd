"""Importing this loads what the first report would wait for."""

import matplotlib.backends.backend_svg
import matplotlib.figure  # noqa: F401
