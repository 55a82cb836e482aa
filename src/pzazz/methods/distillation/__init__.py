"""A small network that is taught a whole model's PDFs, and gives them many times faster."""
