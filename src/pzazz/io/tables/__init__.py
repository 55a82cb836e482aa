"""One module a file format, each with its reader and its writer."""
