"""Flow and mass cytometry's FCS, through FlowIO."""

import re
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

from fedsc.errors import InputError
from fedsc.io.features import set_aside
from fedsc.io.layout.arrays import array_table
from fedsc.io.limits import require_room
from fedsc.io.options import ReadOptions
from fedsc.io.table import Table

# The channels that record the run, and not the cell. The last four are a mass cytometer's.
_BOOKKEEPING = re.compile(
    r"time( ?(msw|lsw))?|(event|cell)[ _]?(#|length|number|count)|center|offset|width|residual"
)


def read(path: Path, options: ReadOptions) -> Table:
    try:
        import flowio
    except ImportError:
        raise InputError(
            f"{path} is an FCS file, and reading it needs the extra fcs. Run: pip install 'fedsc[fcs]'"
        ) from None
    with warnings.catch_warnings():
        # FlowIO warns where it guesses. A last offset that is one too large is common, and harmless.
        warnings.simplefilter("error", UserWarning)
        warnings.filterwarnings("ignore", ".*reported incorrect data offset")
        about = flowio.FlowData(path, only_text=True, nextdata_offset=0)
        require_room(max(16 * about.event_count * about.channel_count, path.stat().st_size), path, options)
        rows = flowio.FlowData(path, ignore_offset_error=True, nextdata_offset=0).as_array()
    if rows.shape != (about.event_count, len(about.pnn_labels)):
        raise InputError(
            f"{path} claims {about.event_count:,} events and holds {len(rows):,}. Export it again."
        )
    # Instruments differ in their channels, so a marker's name goes first.
    markers = [marker.strip() for marker in about.pns_labels]
    uses = Counter([*markers, *(channel for channel in about.pnn_labels if channel not in markers)])
    names = tuple(
        marker if marker and uses[marker] == 1 else channel
        for marker, channel in zip(markers, about.pnn_labels, strict=True)
    )
    table = array_table(rows, {}, path, options.changed(features_in="columns"))
    table = replace(table, features=names, aliases=tuple(about.pnn_labels), options=options)
    if any(key in about.text for key in ("spill", "spillover")):
        table = table.noting("The values are as recorded: the file's spillover matrix is not applied.")
    if int(about.text.get("nextdata", 0)):
        table = table.noting("The file has several data sets, and the first was read.")
    run = [at for at, channel in enumerate(about.pnn_labels) if _BOOKKEEPING.fullmatch(channel.lower())]
    return set_aside(table, run, "channels that describe the run")
