"""One loop for every stage and every distribution strategy."""
