"""The kinds of job, behind one interface."""
