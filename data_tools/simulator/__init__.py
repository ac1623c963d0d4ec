"""Simulated FDG-PET cohorts for the demo and the tests. They say nothing about patients."""

from data_tools.simulator.centres import SCANNERS, Scanner
from data_tools.simulator.cohorts import PAPER_COUNTS, simulate
from data_tools.simulator.diseases import DIAGNOSES
from data_tools.simulator.scans import Simulator

__all__ = ["DIAGNOSES", "PAPER_COUNTS", "SCANNERS", "Scanner", "Simulator", "simulate"]
