"""Self-contained HTML pages, drawn from saved files alone."""
