"""One module per method, and one table of them. Each turns a fold into a result."""
