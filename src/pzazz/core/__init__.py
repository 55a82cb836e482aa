"""The values that carry the code, and what every layer needs."""
