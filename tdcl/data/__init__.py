"""Examples, and the readers that make them from files and the hub."""
