"""Gates: the tests of whether a scan is like the class that it is given."""
