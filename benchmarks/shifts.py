"""The battery of shifts: pairs of training set and target, made from ten surveys.

The surveys are in two halves. Rules are designed on one, and only reported on the other. Each
survey is cut once into a pool of spectra and a pool of targets, so no pair shares a source.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from common import DATA, files
from filters import FILTERS

import pzazz
from pzazz import Catalog

HALVES = {
    "design": ("sdss_mgs", "deep2", "quasars", "s82x", "vvds"),
    "report": ("sdss_galex", "zcosmos", "dc2", "spiders", "jwst"),  # dc2 is simulated
}
CURVES = FILTERS | {
    "quasars": FILTERS["sdss_qso"],
    "vvds": FILTERS["cosmos_xmm"],
    "sdss_galex": FILTERS["sdss_mgs"] | {"FUV": "galex_FUV", "NUV": "galex_NUV"},
}
MAX_TRAINING, MAX_TARGET = 3000, 2000
MIN_TRAINING, MIN_TARGET = 100, 50
POGSON = 2.5 / np.log(10)


@dataclass(frozen=True)
class Shift:
    """A training set, and a target that differs from it in one stated way."""

    survey: str
    kind: str
    label: str
    train: Catalog
    target: Catalog
    change: dict[str, float] = field(default_factory=dict)  # offset or noise by band, in mag

    def __str__(self) -> str:
        return f"{self.survey}: {self.label}"


def read_survey(name: str) -> Catalog:
    """Every source with a redshift. The column `special` marks a kind of source, if any."""
    if name == "quasars":
        path = DATA / "raw/sdss_dr5_qso/SDSS_QSO.tab.gz"
        catalog = pzazz.read_catalog(path, z="z", preset="sdss", keep=["ROSAT"])
        columns = {"special": np.asarray(catalog.columns["ROSAT"] > -9)}  # seen in X-rays
    elif name == "sdss_galex":
        path = DATA / "raw/kcorrect_gst/gst_tests_small.fits"
        catalog, columns = pzazz.read_catalog(path, z="Z", preset=["sdss", "none"]), {}
        # GALEX's fluxes are in counts a second, and these are their AB zero points.
        zero_points = np.array([{"FUV": 18.82, "NUV": 20.08}.get(b, 23.9) for b in catalog.bands])
        scale = 10 ** (0.4 * (23.9 - zero_points))
        catalog = replace(catalog, flux=catalog.flux * scale, error=catalog.error * scale)
    elif name == "zcosmos":
        catalog, columns = pzazz.read_catalog(DATA / "surveys/zcosmos.parquet"), {}
    elif name == "vvds":
        catalog, columns = pzazz.read_catalog(files("cosmos_xmm")[1]), {}
    elif name in ("s82x", "spiders"):
        parts = [pzazz.read_catalog(path, keep=["morphology"]) for path in files(name)]
        catalog = Catalog.concatenate(parts)
        columns = {"special": catalog.columns["morphology"] == "Point-like"}
    else:
        catalog, columns = Catalog.concatenate([pzazz.read_catalog(p) for p in files(name)]), {}
    catalog = replace(catalog, columns=columns, keep=(), filters={}, id=np.arange(len(catalog)))
    return catalog[catalog.z > 0.002]


@cache
def pools(survey: str) -> tuple[Catalog, Catalog]:
    """The spectra and the targets, each in a random order."""
    catalog = read_survey(survey)
    catalog = catalog[np.random.default_rng(0).permutation(len(catalog))]
    split = int(0.6 * len(catalog))
    return catalog[:split], catalog[split:]


def magnitude(catalog: Catalog, band: str) -> np.ndarray:
    return catalog.with_bands([band]).magnitude[:, 0]


def color(catalog: Catalog, blue: str, red: str) -> np.ndarray:
    return magnitude(catalog, blue) - magnitude(catalog, red)


def selection_band(survey: str) -> str:
    return {"sdss_mgs": "r", "sdss_galex": "r", "deep2": "r", "jwst": "f277w"}.get(survey, "i")


def main_color(survey: str) -> tuple[str, str]:
    return ("f115w", "f277w") if survey == "jwst" else ("g", "r")


def pair(survey, kind, label, spectra=slice(None), targets=slice(None)) -> Iterator[Shift]:
    """These rows of the two pools, unless either is too small to say anything."""
    train, target = pools(survey)
    train, target = train[spectra][:MAX_TRAINING], target[targets][:MAX_TARGET]
    if len(train) >= MIN_TRAINING and len(target) >= MIN_TARGET:
        yield Shift(survey, kind, label, train, target)


def magnitude_cuts(survey: str) -> Iterator[Shift]:
    """Spectra that end, or thin out, some magnitudes before the target does."""
    train, target = pools(survey)
    ours, theirs = (magnitude(catalog, selection_band(survey)) for catalog in (train, target))
    end = np.nanquantile(theirs, 0.95)
    for gap in (0.5, 1.5, 3.0):
        yield from pair(survey, "magnitude", f"spectra end {gap} mag early", ours < end - gap)

    # A bright survey, and a few faint spectra: drawn fairly, or chosen to be distant.
    bright, faint = ours < np.nanquantile(ours, 0.25), theirs > np.nanmedian(theirs)
    luck = np.random.default_rng(1).random(len(train))
    yield from pair(survey, "magnitude", "few faint spectra", bright | (luck < 0.03), faint)
    distant = (train.z > np.quantile(train.z, 0.6)) & (ours < np.nanquantile(ours, 0.7))
    label = "faint spectra are distant"
    yield from pair(survey, "magnitude", label, bright | (distant & (luck < 0.3)), faint)


def population_cuts(survey: str) -> Iterator[Shift]:
    """Cuts in colour, redshift and type, on either side."""
    train, target = pools(survey)
    ours, theirs = (color(catalog, *main_color(survey)) for catalog in (train, target))
    red = np.nanquantile(ours, 0.75)
    yield from pair(survey, "colour", "red target", targets=theirs > red)
    yield from pair(survey, "colour", "no red spectra", spectra=ours < red)
    far = np.quantile(train.z, 0.75)
    yield from pair(survey, "redshift", "distant target", targets=target.z > far)
    yield from pair(survey, "redshift", "no distant spectra", spectra=train.z < far)
    if "special" in train.columns:
        ours, theirs = train.columns["special"], target.columns["special"]
        yield from pair(survey, "type", "target of a kind without spectra", ~ours, theirs)


def scarcities(survey: str) -> Iterator[Shift]:
    """Small catalogues, and a target that lacks its bluest band."""
    yield from pair(survey, "size", "150 spectra", spectra=slice(150))
    yield from pair(survey, "size", "200 targets", targets=slice(200))
    for shift in pair(survey, "lost band", "no bluest band"):
        hidden = np.zeros(shift.target.flux.shape, bool)
        hidden[:, 0] = True
        yield replace(shift, target=shift.target.hiding(hidden))


def fitted_shifts(survey: str) -> Iterator[Shift]:
    """The pairs that each get fits of their own."""
    yield from magnitude_cuts(survey)
    yield from population_cuts(survey)
    yield from scarcities(survey)


def unshifted(survey: str) -> Shift:
    return next(pair(survey, "none", "no shift"))


def target_cuts(survey: str) -> Iterator[Shift]:
    """Many selections of the target alone, none of which is an offset."""
    target = pools(survey)[1]
    bands, magnitudes = target.bands, target.magnitude
    step = max(1, len(bands) // 5)
    keys = {"redshift": target.z, "magnitude": magnitude(target, selection_band(survey))}
    for i in range(0, len(bands) - step, step):
        keys[f"{bands[i]}-{bands[i + step]}"] = magnitudes[:, i] - magnitudes[:, i + step]
    keys[f"{bands[0]}-{bands[-1]}"] = magnitudes[:, 0] - magnitudes[:, -1]
    middle = len(bands) // 2
    keys["curvature"] = magnitudes[:, middle - 1 : middle + 2] @ [1, -2, 1]
    for name, key in keys.items():
        kind = name if name in ("redshift", "magnitude") else "colour"
        for share in (0.07, 0.25, 0.6):
            low, high = np.nanquantile(key, [share, 1 - share])
            yield from pair(survey, kind, f"lowest {share:.0%} in {name}", targets=key < low)
            yield from pair(survey, kind, f"highest {share:.0%} in {name}", targets=key > high)
    if "special" in target.columns:
        yield from pair(survey, "type", "one kind", targets=target.columns["special"])
        yield from pair(survey, "type", "the other kind", targets=~target.columns["special"])


def disjoint_cuts(survey: str) -> Iterator[Shift]:
    """Spectra and a target from opposite ends of a colour, or of redshift."""
    train, target = pools(survey)
    colors = [color(catalog, *main_color(survey)) for catalog in (train, target)]
    for name, (ours, theirs) in {"colour": colors, "redshift": (train.z, target.z)}.items():
        for share in (0.25, 0.5):
            low, high = np.nanquantile(ours, [share, 1 - share])
            label = f"{share:.0%} in {name}, and the other end"
            yield from pair(survey, name, f"spectra lowest {label}", ours < low, theirs > high)
            yield from pair(survey, name, f"spectra highest {label}", ours > high, theirs < low)


def with_offsets(catalog: Catalog, offsets: dict[str, float]) -> Catalog:
    """With these magnitudes added."""
    factor = 10 ** (-0.4 * np.array([offsets.get(band, 0.0) for band in catalog.bands]))
    return replace(catalog, flux=catalog.flux * factor, error=catalog.error * factor)


def offset_shifts(survey: str) -> Iterator[Shift]:
    """Each band moved alone, and all of them at once."""
    plain, rng = unshifted(survey), np.random.default_rng(2)
    bands = plain.train.bands
    changes = [{band: size} for band in bands for size in (0.1, -0.2, 0.55)]
    changes += [dict(zip(bands, rng.normal(0, 0.1, len(bands)), strict=True)) for _ in range(3)]
    for change in changes:
        band, size = max(change.items(), key=lambda item: abs(item[1]))
        label = f"{band} {size:+.2f}" + (" among others" if len(change) > 1 else "")
        yield Shift(
            survey, "offset", label, plain.train, with_offsets(plain.target, change), change
        )


def with_noise(catalog: Catalog, noise: dict[str, float], rng: np.random.Generator) -> Catalog:
    """With Gaussian noise added to the magnitudes, and in quadrature to their errors."""
    sigma = np.array([noise.get(band, 0.0) for band in catalog.bands]) / POGSON
    factor = np.exp(sigma * rng.standard_normal(catalog.flux.shape))
    stated = np.hypot(np.nan_to_num(catalog.error), sigma * catalog.flux) * factor
    error = np.where(catalog.measured & (sigma > 0), stated, catalog.error)
    return replace(
        catalog, flux=np.where(catalog.measured, catalog.flux * factor, catalog.flux), error=error
    )


def noise_shifts(survey: str) -> Iterator[Shift]:
    """Stated noise in each band alone, and in all of them."""
    plain, rng = unshifted(survey), np.random.default_rng(3)
    bands = plain.train.bands
    for size in (0.1, 0.25, 0.5):
        for label, noisy in [*((band, [band]) for band in bands), ("every band", bands)]:
            change = dict.fromkeys(noisy, size)
            target = with_noise(plain.target, change, rng)
            yield Shift(
                survey, "noise", f"{size} mag of noise in {label}", plain.train, target, change
            )
