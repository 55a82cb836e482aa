"""The figure of one source: its fluxes, the spectra that fit them, and its PDF."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pzazz.core.catalog import magnitude_of
from pzazz.core.flags import FLAG_MEANINGS
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.report.figures import BLUE, GREEN, GREY, VERMILION
from pzazz.sed.filters import Filter

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase

SIZE = 10.0, 4.2  # inches
_LIMIT_SIGMAS = 2  # a fainter flux is drawn as a limit of this many sigma
_MICRON = 1e4  # angstroms
_TICKS = np.array([0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1, 1.5, 2, 3, 4, 5, 7, 10, 15, 20, 30])
_MAX_TICKS = 9
_CURVE_POINTS = 150
_MAX_ID_LENGTH = 40


class Solution(NamedTuple):
    """A fitted spectrum. Wavelengths are observed, in angstroms, and fluxes are in microjansky."""

    z: float
    wavelength: Array
    spectrum: Array
    low: Array  # the ends of its 68% interval
    high: Array
    fluxes: Array  # in each band


@dataclass(frozen=True)
class Spectra:
    """One source's photometry on the model's zero points, and its fits. Fluxes are in microjansky.

    Attributes
    ----------
    filters : tuple of Filter
        Of the bands in which it was observed.
    flux, error : array
        What was fitted. The errors include the floors.
    stated_limit : array
        The upper limit that the catalogue gives, or NaN.
    best : Solution
    second : Solution or None
        At the PDF's second peak.
    star : (str, array) or None
        What kind of star it may be, and that star's flux in each band.
    """

    filters: tuple[Filter, ...]
    flux: Array
    error: Array
    stated_limit: Array
    best: Solution
    second: Solution | None
    star: tuple[str, Array] | None


def draw_source(figure: "FigureBase", pdf: PDFs, z_spec: float, spectra: Spectra | None) -> None:
    """Draw one source on an empty figure of about `SIZE`. Without `spectra`, its PDF alone."""
    figure.text(0.07, 0.945, _heading(pdf), parse_math=False, fontsize=10)
    if spectra is None:
        _draw_pdf(figure.add_axes((0.07, 0.13, 0.91, 0.77)), pdf, z_spec)
        return
    above = figure.add_axes((0.07, 0.31, 0.58, 0.59))
    below = figure.add_axes((0.07, 0.13, 0.58, 0.16), sharex=above)
    _draw_spectra(above, spectra)
    _draw_residuals(below, spectra)
    _draw_pdf(figure.add_axes((0.725, 0.13, 0.255, 0.77)), pdf, z_spec)


def _heading(pdf: PDFs) -> str:
    row = {name: column[0] for name, column in pdf.estimates.items()}
    parts = [str(row["id"])[:_MAX_ID_LENGTH]]
    if np.isfinite(row["z_phot"]):
        parts.append(f"z = {row['z_phot']:.2f} (68%: {row['z_lo68']:.2f} to {row['z_hi68']:.2f})")
        parts.append(f"zConf {row['z_conf']:.2f}")
    parts += [meaning for flag, meaning in FLAG_MEANINGS.items() if row["flags"] & flag.value]
    return "   ".join(parts)


def _draw_pdf(ax: "Axes", pdf: PDFs, z_spec: float) -> None:
    if np.isnan(pdf.mass).any():
        ax.set_axis_off()
        return
    pdf.plot(ax, color=BLUE, fill=True, alpha=0.5)
    ax.axvline(pdf.estimates["z_phot"][0], color=BLUE, ls="--", lw=1, label="z_phot")
    if z_spec > 0:
        ax.axvline(z_spec, color="black", lw=1, label=f"z_spec = {z_spec:.3f}")
        ax.set_xlim(right=max(ax.get_xlim()[1], 1.1 * z_spec))
    ax.set_ylim(top=1.25 * ax.get_ylim()[1])
    ax.legend(fontsize=8, frameon=True, edgecolor="none")


def _draw_spectra(ax: "Axes", spectra: Spectra) -> None:
    pivots = np.array([curve.pivot for curve in spectra.filters]) / _MICRON
    for solution, color in (spectra.second, VERMILION), (spectra.best, BLUE):
        if solution is not None:
            microns = solution.wavelength / _MICRON
            label = f"z = {solution.z:.2f}, $\\chi^2$ = {_chi2(spectra, solution.fluxes):.1f}"
            ax.plot(microns, _magnitude(solution.spectrum), color=color, lw=0.9, label=label)
            ends = _magnitude(solution.low), _magnitude(solution.high)
            ax.fill_between(microns, *ends, color=color, alpha=0.2, lw=0)
            ax.plot(pivots, _magnitude(solution.fluxes), "s", mec=color, mfc="none", ms=6)
    if spectra.star is not None:
        name, fluxes = spectra.star
        order = np.argsort(pivots)
        ax.plot(pivots[order], _magnitude(fluxes[order]), "*:", color=GREEN, ms=8, label=name)

    is_limit = (spectra.flux < _LIMIT_SIGMAS * spectra.error) | (spectra.stated_limit > 0)
    shown = np.where(is_limit, _LIMIT_SIGMAS * spectra.error, spectra.flux)
    shown = _magnitude(np.where(spectra.stated_limit > 0, spectra.stated_limit, shown))
    flux, error, middle = spectra.flux[~is_limit], spectra.error[~is_limit], shown[~is_limit]
    bars = middle - _magnitude(flux + error), _magnitude(flux - error) - middle
    ax.errorbar(pivots[~is_limit], middle, bars, fmt="o", color="black", ms=3.5, lw=1)
    if is_limit.any():
        ax.plot(pivots[is_limit], shown[is_limit], "v", color=GREY, ms=6, label="Upper limit")

    for curve in spectra.filters:
        passed = curve.wavelength[curve.response > 0.002 * curve.response.max()]
        wavelength = np.linspace(passed[0], passed[-1], _CURVE_POINTS)
        height = 0.12 * np.interp(
            wavelength, curve.wavelength, curve.response / curve.response.max()
        )
        on_floor = ax.get_xaxis_transform()
        ax.fill_between(
            wavelength / _MICRON, height, transform=on_floor, color=GREY, alpha=0.15, lw=0
        )
    span = max(np.ptp(shown), 1.5)
    ends = pivots.min() / 1.25, pivots.max() * 1.25
    ticks = _TICKS[(ends[0] < _TICKS) & (ends[1] > _TICKS)]
    ticks = ticks[:: -(-len(ticks) // _MAX_TICKS) or 1]
    ax.set(xscale="log", xlim=ends, ylabel="AB magnitude")
    ax.set_ylim(shown.max() + 0.45 * span, shown.min() - 0.4 * span)
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_xticks([], minor=True)
    ax.tick_params(labelbottom=False)
    ax.legend(loc="upper left", fontsize=8, ncols=2, edgecolor="none")


def _draw_residuals(ax: "Axes", spectra: Spectra) -> None:
    pivots = np.array([curve.pivot for curve in spectra.filters]) / _MICRON
    residuals = (spectra.flux - spectra.best.fluxes) / spectra.error
    ax.axhspan(-1, 1, color=BLUE, alpha=0.12, lw=0)
    ax.plot(pivots, residuals, "o", color="black", ms=3.5)
    reach = max(3.5, 1.25 * np.abs(residuals).max())
    ax.set(ylim=(-reach, reach), xlabel="Observed wavelength (µm)", ylabel="Residual / σ")  # noqa: RUF001


def _chi2(spectra: Spectra, fluxes: Array) -> float:
    return float((((spectra.flux - fluxes) / spectra.error) ** 2).sum())


def _magnitude(flux: Array) -> Array:
    return magnitude_of(np.maximum(flux, 1e-12))
