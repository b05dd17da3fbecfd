"""The `fedsc` command."""
