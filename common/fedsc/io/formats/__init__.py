"""One reader a format. Each has `read(path, options) -> Table`, and loads its library when it is used."""
