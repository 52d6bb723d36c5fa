"""Plots of an `Explanation`.

Each function draws on `ax`, or on a new figure, and returns the axes. None calls ``show``.
Plots of single rows draw a labelled sample of large results; summaries use all rows.
"""

from cliqueml.plot._curves import curves
from cliqueml.plot._features import beeswarm, comparison, ranking
from cliqueml.plot._grids import heatmap, pairs, pixels, region_map
from cliqueml.plot._rows import box, effects, embedding, row, scatter
from cliqueml.plot._timeline import timeline
from cliqueml.plot._waterfall import waterfall

__all__ = [
    "beeswarm",
    "box",
    "comparison",
    "curves",
    "effects",
    "embedding",
    "heatmap",
    "pairs",
    "pixels",
    "ranking",
    "region_map",
    "row",
    "scatter",
    "timeline",
    "waterfall",
]
