"""Simulated sky fields with known counterparts. Astropy makes the positions, and not pzazz."""

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord

NAMES = ("xray", "optical", "wise", "vista", "galex")
ERRORS = (2.0, 0.15, 0.6, 0.25, 0.8)  # arcseconds
DEPTHS = (None, 24.0, 22.5, 23.0, 21.5)  # limiting magnitudes


def field(
    catalogs=2,
    sources=4000,
    *,
    ra=150.0,
    dec=2.0,
    radius=1.0,
    density=30_000,
    ellipses=False,
    seed=0,
):
    """A disc of objects, which each catalogue sees down to its own depth.

    85% of the X-ray sources are among them, and are brighter than the rest. `object` is the truth:
    rows that share it are one object. Angles are in degrees, and `density` is per square degree.
    """
    rng = np.random.default_rng(seed)
    count = int(density * np.pi * radius**2)
    total = count + sources
    centre = SkyCoord(ra * u.deg, dec * u.deg)
    true = centre.directional_offset_by(
        rng.uniform(0, 360, total) * u.deg, radius * rng.random(total) ** 0.5 * u.deg
    )
    magnitude = 24.5 - rng.exponential(1.3, total)
    magnitude[count:] = np.where(rng.random(sources) < 0.85, rng.normal(21.5, 1.5, sources), 99)
    tables = {}
    for name, error, depth in list(zip(NAMES, ERRORS, DEPTHS, strict=True))[:catalogs]:
        observed = magnitude + rng.normal(0, 0.7, total)
        detected = np.arange(count, total) if depth is None else np.flatnonzero(observed < depth)
        rows = rng.permutation(detected)
        major = error * rng.lognormal(0, 0.3, len(rows))
        angle = rng.uniform(0, 180, len(rows))
        minor = major * rng.uniform(0.3, 1, len(rows)) if ellipses else major
        along = rng.normal(0, major)
        across = rng.normal(0, minor)
        bearing = (angle + np.degrees(np.arctan2(across, along))) * u.deg
        measured = true[rows].directional_offset_by(bearing, np.hypot(along, across) * u.arcsec)
        tables[name] = {
            "id": np.arange(len(rows)),
            "ra": measured.ra.deg,
            "dec": measured.dec.deg,
            "pos_err": major,
            "object": rows,
            "m": observed[rows],
        }
        if ellipses:
            tables[name] |= {"minor": minor, "angle": angle}
    return tables


def correct(columns, tables):
    """Whether each row of a matched table has exactly the true counterparts."""
    objects = np.asarray(columns["xray_object"])
    right = np.ones(len(objects), bool)
    for name in list(tables)[1:]:
        expected = np.where(np.isin(objects, tables[name]["object"]), objects, -1)
        right &= np.ma.filled(columns[f"{name}_object"], -1) == expected
    return right


def calibration(p, right, edges=(0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1.001)):
    """In each bin of `p`: the fraction that is right less the mean probability, and the count."""
    bins = np.digitize(p, edges) - 1
    counts = np.bincount(bins)
    return np.bincount(bins, right - p) / np.maximum(counts, 1), counts
