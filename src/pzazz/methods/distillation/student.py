"""A taught network. The sources that it cannot vouch for go to its teacher."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pzazz.core.binning import binned_mixtures
from pzazz.core.catalog import Catalog
from pzazz.core.compute.arrays import by_rows
from pzazz.core.compute.device import current_device
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array, Stored
from pzazz.methods.base import Model
from pzazz.methods.distillation.inputs import StudentInputs
from pzazz.methods.network.model import Member, as_gaussians, forward

GAUSSIANS = 10
# The network's outputs: the Gaussians; the logit of the NLL that it expects to lose; the ln odds
# that the teacher would flag the source; and the teacher's diagnostics.
MIXTURE, LOSS_LOGIT, FLAG_ODDS = slice(3 * GAUSSIANS), 3 * GAUSSIANS, 3 * GAUSSIANS + 1
DIAGNOSTICS = slice(3 * GAUSSIANS + 2, None)
_MAX_FLAG_ODDS = np.log(0.02)


class Student(Stored):
    """Stands in for a model on the sources that are like the sample on which it was taught.

    Attributes
    ----------
    inputs : StudentInputs
    layers : tuple
        Each one's weights and biases.
    edges : array
        Of the redshift bins, on the scale of the Gaussians.
    input_range : array, 2 by inputs
        The least and greatest that it was taught on.
    patterns : array of int
        The patterns of gaps, limits and missing errors that it has learnt.
    diagnostics : dict of arrays
        The least and greatest asinh of each, to which the outputs 0 and 1 belong.
    max_loss_logit : float
        It vouches for no source on which it expects to lose more.
    """

    inputs: StudentInputs
    layers: Member
    edges: Array
    input_range: Array
    patterns: Array
    diagnostics: dict[str, Array]
    max_loss_logit: float = np.inf

    def predict(self, catalog: Catalog, teacher: Model) -> PDFs:
        """The column `distilled` marks the PDFs that are its own."""
        outputs, vouches = self.judge(catalog)
        doubted = np.flatnonzero(~vouches)
        exact = teacher.predict(catalog[doubted])
        mass, flags = self.mass(outputs), np.zeros(len(catalog), np.int32)
        mass[doubted], flags[doubted] = exact.mass, exact.flags
        columns = {}
        for (name, (low, high)), output in zip(
            self.diagnostics.items(), outputs[:, DIAGNOSTICS].T, strict=True
        ):
            columns[name] = np.sinh(low + (high - low) * output.clip(0, 1).astype(float))
            columns[name][doubted] = exact.diagnostics[name]
        return replace(exact, mass=mass, flags=flags, diagnostics=columns | {"distilled": vouches})

    def judge(self, catalog: Catalog) -> tuple[Array, Array]:
        """The network's outputs, and the sources for which it vouches."""
        x, width = self.inputs(catalog), 2 * len(self.layers[0][1])
        device = current_device().for_size(len(x) * width)
        network = device.compile(_outputs)
        (outputs,) = by_rows(device, lambda block: network(self.layers, block), [x], width)
        is_familiar = ((x >= self.input_range[0]) & (x <= self.input_range[1])).all(1)
        is_familiar &= np.isin(self.inputs.patterns(catalog), self.patterns)
        is_safe = outputs[:, FLAG_ODDS] < _MAX_FLAG_ODDS
        return outputs, is_familiar & is_safe & (outputs[:, LOSS_LOGIT] <= self.max_loss_logit)

    def mass(self, outputs: Array) -> Array:
        """Sources by redshift bins."""
        device = current_device().for_size(len(outputs) * len(self.edges))
        width = len(self.edges) if device.jax else MIXTURE.stop
        binning = partial(binned_mixtures, self.edges)
        return by_rows(device, device.compile(_mixture), [outputs], width, binning)[0]


def _mixture(xp: Any, outputs: Array) -> tuple[Array]:
    logit, mean, sigma = as_gaussians(xp, outputs[:, MIXTURE])
    weight = xp.exp(logit - logit.max(1, keepdims=True))
    return (xp.stack((weight, mean, sigma), 1, dtype=float),)


def _outputs(xp: Any, layers: Member, x: Array) -> tuple[Array]:
    return (forward(xp, layers, x),)
