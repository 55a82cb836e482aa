"""Learning the population model from public surveys."""
