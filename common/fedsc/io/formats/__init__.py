"""One reader a format. `read(path, options)` gives a Grid, or a Table where the format fixes every role."""
