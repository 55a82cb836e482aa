"""Estimators: settings whose `fit` returns a model."""
