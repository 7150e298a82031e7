"""Whole jobs: teacher then student, cross-review, evaluation and studies."""
