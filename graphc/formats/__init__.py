"""Models in files. Each format is imported when it is first used."""
