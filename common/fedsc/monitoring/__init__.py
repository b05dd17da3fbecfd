"""The HTTP side of a process: metrics, health and pages."""
