"""Scripts that a capable user would write in place of our commands. They check nothing."""
