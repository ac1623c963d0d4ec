"""``dpnn app``: a local page that takes scans and shows their patient pages."""
