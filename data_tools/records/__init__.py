"""Prepared data: TFRecords of scans and tensor factorisations, and their index."""
