"""From a Table to the rows that a job uses."""
