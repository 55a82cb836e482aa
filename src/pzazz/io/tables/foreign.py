"""Files of kinds that are not read, known by how they start, and the way to convert each."""

import re
from pathlib import Path

from pzazz.core.errors import InputError
from pzazz.io.tables.compression import UNPACKERS

_PACKED = {".gz": rb"\x1f\x8b\x08", ".bz2": rb"BZh[1-9]1AY&SY", ".xz": rb"\xfd7zXZ\0"}
_SAVE_SHEET = "Save the sheet as CSV in UTF-8"
_UNPACK = "Unpack it, and name the table inside"
# The start, the kind and the advice. The first that fits is taken.
_KINDS = (
    (rb"PK\x03\x04.*xl/(workbook|worksheets|_rels|theme)", "an Excel workbook", _SAVE_SHEET),
    (rb"PK\x03\x04.*opendocument\.spreadsheet", "an OpenDocument spreadsheet", _SAVE_SHEET),
    (rb"\xd0\xcf\x11\xe0", "an old Excel or other Office file", _SAVE_SHEET),
    (rb"PK\x03\x04", "a zip archive", _UNPACK),
    (rb".{257}ustar *\0", "a tar archive", _UNPACK),
    (rb"7z\xbc\xaf|Rar!\x1a", "a 7-Zip or RAR archive", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "packed with Zstandard", "Unpack it with unzstd"),
    (rb"\x1f\x9d", "packed with compress", "Unpack it with gunzip"),
    (rb"RD[ABX][23]\n", "an R workspace", "In R, load() it and save the table with write.csv()"),
    (rb"X\n\0\0\0[\2\3]", "an R object", 'In R, run write.csv(readRDS(FILE), "table.csv")'),
    (
        rb"\x80[\2-\5]",
        "a Python pickle, which can run code",
        'If you trust it, run pandas.read_pickle(FILE).to_parquet("table.parquet")',
    ),
    (rb"SQLite format 3\0", "an SQLite database", "Export its table with sqlite3 -header -csv"),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", "In MATLAB, save its table with writetable()"),
    (rb"SR\0[\4\6]", "an IDL save file", "In IDL, RESTORE it and save its table with MWRFITS"),
    (
        rb"ARROW1\0|FEA1\0",
        "a Feather or Arrow file",
        'Run pandas.read_feather(FILE).to_parquet("table.parquet")',
    ),
    (rb"#ASDF \d", "an ASDF file", "Open it with asdf, and write its table as FITS or Parquet"),
    (rb"%PDF-\d", "a PDF document", "Get its table in machine-readable form, as from VizieR"),
    (
        rb"(?i:\s*<(!DOCTYPE html|html|table)[\s>])",
        "a web page",
        "Download the table itself, as CSV, FITS or VOTable",
    ),
    (
        rb'\s*(\[\s*)?\{\s*"|\s*\[\s*\[',
        "JSON",
        'Run pandas.read_json(FILE).to_parquet("table.parquet"), with lines=True for JSON Lines',
    ),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file with git lfs pull"),
    (rb"\xff\xfe|\xfe\xff|([ -~]\0){4}|(\0[ -~]){4}", "UTF-16 text", "Save it as CSV in UTF-8"),
    (rb"[^\0\r\n]*+\0", "not UTF-8 text, nor a known format", "Save it as CSV, FITS or Parquet"),
)


def refuse_foreign(path: Path, head: bytes) -> None:
    """Refuse a file that is neither text nor packed as its name says, and tell what it is.

    Parameters
    ----------
    path : Path
        The file.
    head : bytes
        Its start, as `open_bytes` gives it.
    """
    for ending, start in _PACKED.items():
        if re.match(start, head):
            with UNPACKERS[ending](path) as file:  # R packs its files, and a .tgz is a tar archive
                _refuse(file.read(2**12), _KINDS[:-1])
            raise InputError(f"it is compressed. Unpack it, or add {ending} to its name.")
    _refuse(head, _KINDS)


def _refuse(head: bytes, kinds: tuple[tuple[bytes, str, str], ...]) -> None:
    for start, kind, advice in kinds:
        if re.match(start, head, re.DOTALL):
            raise InputError(f"it is {kind}. {advice}.")
