"""LePhare's input: an id and photometry, then perhaps a context and a redshift, all by position."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from pzazz.core.errors import require
from pzazz.core.stored import Array
from pzazz.io.tables.base import to_floats, to_numpy
from pzazz.io.tables.csv import CsvTable
from pzazz.io.tables.dialect import Dialect
from pzazz.io.tables.lephare_para import read_layout


class LephareTable(CsvTable):
    """A catalogue whose columns are named from the .para file beside it."""

    presets = ("lephare",)

    def __init__(self, path: Path) -> None:
        self._layout = layout = read_layout(path)
        values = [f"{layout.quantity}_{band}" for band, _ in layout.bands]
        errors = [f"{layout.quantity}err_{band}" for band, _ in layout.bands]
        pairs = list(zip(values, errors, strict=True))
        photometry = list(chain(*pairs)) if layout.paired else values + errors
        self.names = ["id", *photometry, *(["context", "z_spec"] if layout.long else [])]
        self.units = dict.fromkeys(photometry, layout.unit)
        self.curves = {
            value: str(curve)
            for value, (_, curve) in zip(values, layout.bands, strict=True)
            if curve.is_file()
        }
        self._bits = {name: bit for bit, pair in enumerate(pairs) for name in pair if layout.long}
        super().__init__(path, self._check_first_row)

    def _check_first_row(self, lines: list[str]) -> Dialect:
        at = next(at for at, line in enumerate(lines) if line.strip()[:1] not in ("", "#"))
        found = len(lines[at].split())
        require(
            found >= len(self.names),
            f"line {at + 1} has {found} values, but {self._layout.file.name} calls for "
            f"{len(self.names)}. Correct its FILTER_LIST or CAT_TYPE.",
        )
        return Dialect(self.names, " ", at, ".")

    def _blocks(self) -> Iterator[bytes]:
        """Without the free columns, of which each row may have any number."""
        width = len(self.names)
        for block in super()._blocks():
            yield b"\n".join(b" ".join(line.split()[:width]) for line in block.splitlines())

    def _chunks(
        self, names: Sequence[str], size: int, numbers: Collection[str], id: str | None
    ) -> Iterator[Mapping[str, Any]]:
        bands = [name for name in names if name in self._bits]
        if not bands:
            yield from super()._chunks(names, size, numbers, id)
            return
        wanted = list(dict.fromkeys([*names, "context"]))
        for raw in super()._chunks(wanted, size, {*numbers, *bands}, id):
            chunk = dict(raw)
            contexts, rows = np.unique(to_numpy(raw["context"], "context"), return_inverse=True)
            masks = self._masks(contexts)
            for name in bands:
                used = np.array([mask >> self._bits[name] & 1 for mask in masks], bool)
                chunk[name] = np.where(used[rows], to_numpy(raw[name], name), np.nan)
            yield chunk

    def _masks(self, contexts: Array) -> list[int]:
        """Bit n is set if band n is used. A context of 0 or less stands for all bands."""
        numbers = to_floats(contexts, "context")
        odd = contexts[~np.isfinite(numbers) | (numbers != np.floor(numbers))]
        require(
            not len(odd),
            f"a row has {odd[:1].tolist()} where {self._layout.file.name} puts the context, "
            "which is a whole number. Correct its FILTER_LIST or CAT_TYPE.",
        )
        exact = (int(Decimal(context)) for context in contexts.tolist())  # floats hold 53 bands
        return [context if context > 0 else -1 for context in exact]


read = LephareTable
