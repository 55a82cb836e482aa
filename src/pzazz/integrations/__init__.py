"""pzazz inside other tools."""
