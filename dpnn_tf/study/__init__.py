"""Judging a method: splits, cross-validation, baselines, calibration and metrics."""
