"""GPz's output columns, and how they follow its PDFs through a strategy."""

from dataclasses import replace

import numpy as np

from pzazz.core.grid import Grid
from pzazz.core.pdfs import ColumnRules, Columns, PDFs, is_extrapolative
from pzazz.core.stored import Array

_MEAN_SQUARED = "gpz_square"  # exists only while PDFs are pooled


class GPzColumns(ColumnRules):
    """Keeps gpz_mean and gpz_sigma the moments of the PDF, and the three variances their parts."""

    def derive(self, diagnostics: Columns) -> Columns:
        """The label `extrapolative`."""
        if "var_density" not in diagnostics:
            return {}
        extrapolative = is_extrapolative(
            diagnostics["var_density"], diagnostics["var_noise"], diagnostics["var_input"]
        )
        return {"extrapolative": extrapolative}

    def before_pooling(self, diagnostics: Columns) -> Columns:
        """Add the square of the mean, whose average gives the scatter of the parts' means."""
        if "gpz_mean" not in diagnostics:
            return diagnostics
        return diagnostics | {_MEAN_SQUARED: diagnostics["gpz_mean"] ** 2}

    def after_pooling(self, averages: Columns) -> Columns:
        """The law of total variance, Var = E[Var] + Var[mean]. The last counts as input noise."""
        if _MEAN_SQUARED not in averages:
            return averages
        columns = dict(averages)
        scatter = np.maximum(columns.pop(_MEAN_SQUARED) - columns["gpz_mean"] ** 2, 0)
        columns["var_input"] = columns["var_input"] + scatter
        variance = columns["var_density"] + columns["var_noise"] + columns["var_input"]
        columns["gpz_sigma"] = np.sqrt(variance)
        return columns

    def shift(self, diagnostics: Columns, dz: Array) -> Columns:
        """The mean moves, and the variances stay."""
        if "gpz_mean" not in diagnostics:
            return diagnostics
        return diagnostics | {"gpz_mean": diagnostics["gpz_mean"] + dz}


def gpz_pdfs(
    grid: Grid, mass: Array, mean: Array, var_density: Array, var_noise: Array, var_input: Array
) -> PDFs:
    """Make PDFs that carry GPz's columns and their rules.

    Parameters
    ----------
    grid : Grid
        The redshift bins.
    mass : array, sources by bins
        The probability in each bin.
    mean : array
        Each source's mean redshift.
    var_density, var_noise, var_input : array
        The parts of the variance of its redshift: nu, 1 / beta and gamma.
    """
    pdfs = PDFs.unflagged(
        grid,
        mass,
        gpz_mean=mean,
        gpz_sigma=np.sqrt(var_density + var_noise + var_input),
        var_density=var_density,
        var_noise=var_noise,
        var_input=var_input,
    )
    return replace(pdfs, column_rules=GPzColumns())
