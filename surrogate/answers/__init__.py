"""The questions that a surrogate is built to answer. Each result states the model's own error."""
