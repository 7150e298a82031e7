"""The run folder: its config, log, results and lock."""
