"""VOTable. Astropy reads it; its writer needs the whole table, so rows are written here."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import pyarrow as pa
import pyarrow.compute as pc

from pzazz.core.errors import require
from pzazz.io.tables.base import WriteBatch, notes, pick_table
from pzazz.io.tables.memory import MemoryTable

# Anything else is text, unsigned 64-bit integers included.
_DATATYPES = {
    **dict.fromkeys([pa.int8(), pa.uint8(), pa.int16()], "short"),
    **dict.fromkeys([pa.uint16(), pa.int32()], "int"),
    **dict.fromkeys([pa.uint32(), pa.int64()], "long"),
    pa.float32(): "float",
    pa.float64(): "double",
    pa.bool_(): "boolean",
}


def read(path: Path, choice: str | None = None) -> MemoryTable:
    """Read the table that `choice` names or numbers, or else the catalogue."""
    from astropy.io.votable import parse

    tables = list(parse(path, verify="ignore").iter_tables())
    require(tables, "it holds no table. Check the query that made it.")
    chosen = pick_table([(table.name, len(table.array)) for table in tables], choice)
    return MemoryTable(tables[chosen].to_table(use_names_over_ids=True), str(path))


@contextmanager
def writer(path: Path, schema: pa.Schema) -> Iterator[WriteBatch]:
    """Write the header, give a function that adds rows, and close the document."""

    def write(batch: pa.RecordBatch) -> None:
        if len(batch):
            cells = pc.binary_join_element_wise(*map(_cells, batch.columns), "</TD><TD>")
            rows = pc.binary_join(
                pa.ListArray.from_arrays([0, len(cells)], cells), "</TD></TR>\n<TR><TD>"
            )
            file.write(f"<TR><TD>{rows[0].as_py()}</TD></TR>\n")

    with path.open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="utf-8"?>\n')
        file.write('<VOTABLE version="1.4" xmlns="http://www.ivoa.net/xml/VOTable/v1.3">\n')
        file.write("<RESOURCE><TABLE>\n")
        for field in schema:
            file.write(_field_element(field))
        file.write("<DATA><TABLEDATA>\n")
        yield write
        file.write("</TABLEDATA></DATA>\n</TABLE></RESOURCE>\n</VOTABLE>\n")


def _field_element(field: pa.Field) -> str:
    attributes = f"name={quoteattr(field.name)}"
    if field.type in _DATATYPES:
        attributes += f' datatype="{_DATATYPES[field.type]}"'
    else:
        attributes += ' datatype="unicodeChar" arraysize="*"'
    field_notes = notes(field)
    if "unit" in field_notes:
        attributes += f" unit={quoteattr(field_notes['unit'])}"
    content = ""
    if field_notes.get("description"):
        content = f"<DESCRIPTION>{escape(field_notes['description'])}</DESCRIPTION>"
    return f"<FIELD {attributes}>{content}</FIELD>\n"


def _cells(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        column = column.fill_null(float("nan"))
    text = column.cast(pa.string()).fill_null("")
    if column.type == pa.string():
        for character in "&<>":
            text = pc.replace_substring(text, character, escape(character))
        # XML forbids these control characters.
        return pc.replace_substring_regex(text, r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "\ufffd")
    if pa.types.is_floating(column.type):
        text = pc.if_else(pc.is_nan(column), "NaN", text)
        return pc.if_else(pc.is_inf(column), pc.if_else(pc.less(column, 0), "-Inf", "+Inf"), text)
    return text
