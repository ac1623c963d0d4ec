"""From a cohort to prepared data."""
