"""Models of the whole solution: how they predict, are learned, and are scored."""
