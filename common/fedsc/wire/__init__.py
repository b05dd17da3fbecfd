"""Between values and the bytes that travel or rest."""
