"""Strategies: estimators that wrap other estimators and do not look inside them."""
