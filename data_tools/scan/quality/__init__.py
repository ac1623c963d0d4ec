"""Whether a scan is a whole FDG brain."""
