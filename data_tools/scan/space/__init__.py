"""MNI space: its templates, and registration to them."""
