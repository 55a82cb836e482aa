"""Redshift distributions of tomographic bins, and their errors. It knows nothing of files."""
