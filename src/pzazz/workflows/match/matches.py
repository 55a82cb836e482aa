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
    """The table that `match` gives.

    Attributes
    ----------
    columns : dict of str to ndarray
        Every input column after its catalogue's name, as in "optical_ra", masked where there is
        no counterpart. Also "p_match", the probability that exactly this tuple is right; "p_any",
        that the source has any counterpart; "n_counterparts"; and separations from the first
        catalogue in arcseconds, as in "sep_optical".
    units : dict of str to str
        The units of the columns that have one.
    reading : Reading
        Which columns are the id, the redshift and the photometry.
    summary : dict
        The counts "sources" and "matched"; "expected_false", the sum of 1 - p_match over the
        matches; "expected_spurious", that of 1 - p_any; and the check of it by displaced
        positions, "displaced_rate" and "displaced_spurious". "catalogs" describes each later
        catalogue, with its "density" per square degree.
    """

    columns: Columns
    units: dict[str, str]
    reading: Reading
    summary: dict[str, Any]

    @classmethod
    def of(cls, inputs: Sequence[Input], tuples: Tuples, summary: dict[str, Any]) -> "Matches":
        """Build the table by reading the rows of each tuple. `match` calls this.

        Parameters
        ----------
        inputs : list of Input
            The catalogues, with their repeats merged.
        tuples : Tuples
            The tuples to list.
        summary : dict
            The summary of the match.

        Returns
        -------
        Matches
            Each row of the first catalogue, repeats included, has the tuples of its source.
        """
        first = inputs[0]
        first_rows, chosen = join(first.row_sources, tuples.rows[:, 0])
        tuples = tuples[chosen]
        first_positions = first.positions[tuples.rows[:, 0]]

        ids = []
        separations = []
        copied = []
        units: dict[str, str] = {}
        for catalog, sources in zip(inputs, tuples.rows.T, strict=True):
            if catalog is first:
                rows = first_rows
            else:
                rows = np.append(catalog.source_rows, -1)[sources]
                arcseconds = separation(first_positions, catalog.positions[sources])
                separations.append((f"sep_{catalog.name}", np.ma.array(arcseconds, mask=rows < 0)))
            values = catalog.take(rows)
            if catalog.reading.id:
                ids.append((_id_column(catalog), values.pop(catalog.reading.id)))
            else:
                ids.append((_id_column(catalog), np.ma.masked_less(rows, 0)))
            copied += [(f"{catalog.name}_{name}", column) for name, column in values.items()]
            units |= {f"{catalog.name}_{name}": unit for name, unit in catalog.table.units.items()}
        units |= {name: "arcsec" for name, _ in separations}

        columns = [
            *ids,
            ("p_match", tuples.p_match),
            ("p_any", tuples.p_any),
            ("n_counterparts", tuples.counterparts.astype(np.int16)),
            *separations,
            *copied,
        ]
        name, count = Counter(name for name, _ in columns).most_common(1)[0]
        require(
            count == 1,
            f"two columns of the output would be named {name}. Give other prefixes with --names.",
        )
        return cls(dict(columns), units, _combine_readings(inputs), summary)

    def write(self, path: PathLike, config: PathLike | None = None) -> None:
        """Write the table and, if asked, a config that says how to read it.

        Parameters
        ----------
        path : path-like
            The table's file. Its ending gives the format.
        config : path-like, optional
            A TOML file for `reading`. One that has been edited is never replaced.
        """
        if config is None:
            write_table(path, self.columns, _DESCRIPTIONS, self.units)
            return
        config = Path(config)
        record = config.with_name(f".{config.name}.sha256")
        with replacing_own([config], record) as (temporary,):
            write_reading(temporary, self.reading)
            self.write(path)


def _id_column(catalog: Input) -> str:
    return f"{catalog.name}_{catalog.reading.id or 'id'}"


def _combine_readings(inputs: Sequence[Input]) -> Reading:
    """How to read the matched table. Its redshift is that of the earliest catalogue with one."""
    bands: dict[str, Band] = {}
    redshifts = []
    for catalog in inputs:
        if catalog.reading.z:
            redshifts.append(f"{catalog.name}_{catalog.reading.z}")
        for band in catalog.reading.bands:
            name = band.name
            if name in bands:  # an earlier catalogue has it too
                name = f"{catalog.name}_{name}"
            bands[name] = replace(_prefix_columns(band, catalog.name), name=name)
    first = inputs[0]
    position = [f"{first.name}_{name}" for name in first.position_columns]
    return Reading(
        z=redshifts[0] if redshifts else None,
        id=_id_column(first),
        bands=tuple(bands.values()),
        keep=(*position, "p_match", "p_any"),
    )


def _prefix_columns(band: Band, prefix: str) -> Band:
    return band.renamed(lambda name: f"{prefix}_{name}")
