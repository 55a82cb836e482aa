"""Reading catalogues and writing results."""
