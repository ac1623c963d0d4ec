"""Speed and accuracy, each measured beside its alternative in one run. See docs/results.md."""
