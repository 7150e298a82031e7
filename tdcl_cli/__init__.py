"""The commands. Each parses its flags and calls the library."""
