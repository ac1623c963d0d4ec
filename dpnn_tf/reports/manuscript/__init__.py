"""manuscript/: a study's figures, tables, maps and methods, as aggregates that may be sent on."""

MANUSCRIPT_FOLDER = "manuscript"
