"""Simulated FDG-PET cohorts for the demo and the tests. They say nothing about patients."""

from data_tools.simulator.cohorts import PAPER_COUNTS, simulate
from data_tools.simulator.scans import SCANNERS, Scanner, Simulator

__all__ = ["PAPER_COUNTS", "SCANNERS", "Scanner", "Simulator", "simulate"]
