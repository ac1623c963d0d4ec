"""The steps of `data_tools.prepare`."""
