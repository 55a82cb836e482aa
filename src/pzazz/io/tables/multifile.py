"""Several files as one table, with their columns matched by name."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from pzazz.core.compute.chunks import join_chunks
from pzazz.core.errors import require
from pzazz.core.stored import Array
from pzazz.io.tables.base import Columns, TableSource, to_floats, to_numpy


class SeveralTables(TableSource):
    """The rows of `parts`, one table after another."""

    def __init__(self, parts: Sequence[TableSource], name: str) -> None:
        self._parts = parts
        self.name = name
        # A column that only some files have is listed, so that asking for it is refused in words.
        self.names = list(dict.fromkeys(column for part in parts for column in part.names))
        self.units = {column: unit for part in parts for column, unit in part.units.items() if unit}
        self.presets = tuple(dict.fromkeys(preset for part in parts for preset in part.presets))
        self.curves = {column: curve for part in parts for column, curve in part.curves.items()}
        counts = [part.rows for part in parts if part.rows is not None]
        self.rows = sum(counts) if len(counts) == len(parts) else None
        if all(part.files for part in parts):
            self.files = tuple(file for part in parts for file in part.files)
        self._kinds: dict[tuple[str | None, ...], dict[str, np.dtype]] = {}

    def _check(self, names: Sequence[str]) -> None:
        for part in self._parts:
            for name in names:
                require(
                    name in part.names,
                    f"{part.name} has no column {name!r}. Give every file the same columns.",
                )
                unit = part.units.get(name, "")
                common = self.units.get(name, "")
                require(
                    _same_unit(unit, common),
                    f"column {name!r} has the unit {unit or 'none'} in {part.name}, and {common} "
                    "in another file. "
                    "Save all files in the same units.",
                )

    def _common_types(self, names: Sequence[str], id: str | None) -> dict[str, np.dtype]:
        """They are kept, since they take a row of every file."""
        if (id, *names) not in self._kinds:
            firsts = [next(part.chunks(names, 1, id=id)) for part in self._parts] if names else []
            self._kinds[id, *names] = {
                name: _common_type([first[name] for first in firsts], name == id) for name in names
            }
        return self._kinds[id, *names]

    def _remaining_parts(self) -> Iterator[TableSource]:
        skipped = self._first_row
        for part in self._parts:
            if skipped and skipped >= (part.rows or 0):
                skipped -= part.rows or 0
            else:
                yield part.starting_at(skipped)
                skipped = 0

    def _chunks(
        self, names: Sequence[str], size: int, numbers: Collection[str], id: str | None
    ) -> Iterator[Columns]:
        self._check(names)
        kinds = self._common_types([name for name in names if name not in numbers], id)
        pending: list[Columns] = []
        rows = 0
        for part in self._remaining_parts():
            for chunk in part.chunks(names, size, numbers, id):
                cast = {name: _cast(chunk[name], kind, name) for name, kind in kinds.items()}
                pending.append(chunk | cast)
                rows += len(next(iter(chunk.values()), ()))
                if rows > size:
                    joined = _joined(pending)
                    yield {name: column[:size] for name, column in joined.items()}
                    pending = [{name: column[size:] for name, column in joined.items()}]
                    rows -= size
        yield _joined(pending)


def _joined(chunks: list[Columns]) -> Columns:
    return {name: join_chunks([chunk[name] for chunk in chunks]) for name in chunks[0]}


def _same_unit(one: str, other: str) -> bool:
    if one == other:
        return True
    from astropy.units import Unit

    return bool(Unit(one, parse_strict="silent") == Unit(other, parse_strict="silent"))


def _common_type(columns: list[Array], is_id: bool) -> np.dtype:
    """Ids become text where floats would cost them digits."""
    kinds = {column.dtype for column in columns if len(column)} or {columns[0].dtype}
    common = np.result_type(*kinds)
    if common.kind == "U" or (is_id and common.kind == "f" and len(kinds) > 1):
        return np.dtype(str)
    return common


def _cast(column: Array, kind: np.dtype, name: str) -> Array:
    if kind.kind == "f":
        return to_floats(column, name).astype(kind)
    return to_numpy(column.astype(kind), name)
