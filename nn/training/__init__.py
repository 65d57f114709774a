"""From a table of data to a trained and validated model."""
