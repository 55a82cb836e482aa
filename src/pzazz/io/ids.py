"""The identifiers of sources."""

# The usual names of an id column, in order of preference. The last is LePhare's.
ID_NAMES = ("id", "object_id", "objectid", "objid", "source_id", "ident")
