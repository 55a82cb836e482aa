"""From a table's columns to a `Catalog`: names, units, markers, extinction and presets."""
