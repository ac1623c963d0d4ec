"""Learning and judging: models, training, studies, reports and the command line."""
