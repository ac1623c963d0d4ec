"""One scan, from its file to a volume on the model's grid."""
