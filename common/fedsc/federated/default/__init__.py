"""The default method: many small local clusters, joined by a graph that adapts to the federation."""
