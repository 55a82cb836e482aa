"""Predicting catalogues of any size."""
