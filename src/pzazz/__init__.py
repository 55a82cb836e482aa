"""Photometric redshift PDFs that can be trusted, and flags for those that cannot."""

__version__ = "0.1.0"
