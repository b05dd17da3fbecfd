"""Stubs generated from proto/fedsc/v1 by `make proto`."""
