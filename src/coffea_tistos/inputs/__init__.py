"""Finding files, checking them, and reading them a range of entries at a time."""
