"""Reading tables of rows, and writing labels."""
