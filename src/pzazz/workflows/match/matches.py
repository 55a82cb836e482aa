"""The matched table, and how to read its photometry."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pzazz.core.errors import require
from pzazz.io.atomic import PathLike, replacing_own
from pzazz.io.catalogs.configs import write_reading
from pzazz.io.catalogs.reading import Band, Reading
from pzazz.io.tables.base import Columns
from pzazz.io.tables.dispatch import write_table
from pzazz.workflows.match.association import Tuples
from pzazz.workflows.match.grouping import join
from pzazz.workflows.match.inputs import Input
from pzazz.workflows.match.positions import separation

_DESCRIPTIONS = {
    "p_match": "Probability of this tuple",
    "p_any": "Probability that the source has any counterpart",
    "n_counterparts": "Catalogues with a counterpart in this tuple",
}


@dataclass(frozen=True)
class Matches:
    """`columns` are masked where there is no counterpart. `reading` says which of them are photometry."""

    columns: Columns
    units: dict[str, str]
    reading: Reading
    summary: dict[str, Any]

    @classmethod
    def of(cls, inputs: Sequence[Input], tuples: Tuples, summary: dict[str, Any]) -> "Matches":
        # Each row of the first catalogue, repeats included, gets the tuples of its source.
        first_rows, chosen = join(inputs[0].row_sources, tuples.rows[:, 0])
        tuples = tuples[chosen]
        first = inputs[0].positions[tuples.rows[:, 0]]
        ids, others, separations = [], [], []
        units: dict[str, str] = {}
        for one, sources in zip(inputs, tuples.rows.T, strict=True):
            rows = first_rows if one is inputs[0] else np.append(one.source_rows, -1)[sources]
            own = one.take(rows)
            ids.append(
                (
                    _id(one),
                    own.pop(one.reading.id) if one.reading.id else np.ma.masked_less(rows, 0),
                )
            )
            others += [(f"{one.name}_{name}", column) for name, column in own.items()]
            units |= {f"{one.name}_{name}": unit for name, unit in one.table.units.items()}
            if one is not inputs[0]:
                apart = separation(first, one.positions[sources])
                separations.append((f"sep_{one.name}", np.ma.array(apart, mask=rows < 0)))
        found = zip(
            _DESCRIPTIONS,
            (tuples.p_match, tuples.p_any, tuples.counterparts.astype(np.int16)),
            strict=True,
        )
        columns = [*ids, *found, *separations, *others]
        name, count = Counter(name for name, _ in columns).most_common(1)[0]
        require(
            count == 1,
            f"two columns of the output would be named {name}. Give other prefixes with --names.",
        )
        return cls(
            dict(columns),
            units | {name: "arcsec" for name, _ in separations},
            _reading(inputs),
            summary,
        )

    def write(self, path: PathLike, config: PathLike | None = None) -> None:
        """The table and, if asked, the reading config. A config that has been edited is never replaced."""
        if config is None:
            write_table(path, self.columns, _DESCRIPTIONS, self.units)
            return
        with replacing_own(
            [Path(config)], Path(config).with_name(f".{Path(config).name}.sha256")
        ) as (temporary,):
            write_reading(temporary, self.reading)
            self.write(path)


def _id(one: Input) -> str:
    return f"{one.name}_{one.reading.id or 'id'}"


def _reading(inputs: Sequence[Input]) -> Reading:
    """A band that an earlier catalogue has too takes its own catalogue's prefix."""
    bands: dict[str, Band] = {}
    for one in inputs:
        for band in one.reading.bands:
            name = f"{one.name}_{band.name}" if band.name in bands else band.name
            bands[name] = replace(_prefixed(band, one.name), name=name)
    return Reading(
        z=next((f"{one.name}_{one.reading.z}" for one in inputs if one.reading.z), None),
        id=_id(inputs[0]),
        bands=tuple(bands.values()),
        keep=(*(f"{inputs[0].name}_{name}" for name in inputs[0].position), "p_match", "p_any"),
    )


def _prefixed(band: Band, prefix: str) -> Band:
    return band.renamed(lambda name: f"{prefix}_{name}")
