"""Curricula and dynamics in other training loops: `pytorch`, `transformers` and `lightning`."""
