"""Tomographic redshift distributions."""
