"""Cross-matching catalogues by position."""
