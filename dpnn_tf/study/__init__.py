"""Judging a method: splits, cross-validation, metrics, subgroups and a run's folder."""
