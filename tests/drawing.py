"""Simulated sources, drawn from the shipped population model itself."""

import numpy as np

from pzazz import Catalog
from pzazz.methods.population.library import load_library
from pzazz.methods.population.prior import prior_tables
from pzazz.methods.population.spectra import (
    at_rest,
    filter_weights,
    observed_fluxes,
    redshift_nodes,
)
from pzazz.methods.population.stars import load_stars
from pzazz.sed.filters import load_filter
from pzazz.sed.names import curves_for_bands

BANDS = ("u_lsst", "g_lsst", "r_lsst", "i_lsst", "z_lsst", "y_lsst", "J_vista", "Ks_vista")
JWST = ("f090w", "f115w", "f150w", "f200w", "f277w", "f356w", "f444w")


def drawn(n, bands=BANDS, magnitude=23.0, agn=False, z=None, seed=0):
    """Simulated sources from the shipped model itself, within 0.4 mag, with errors of 3%."""
    rng, library = np.random.default_rng(seed), load_library()
    nodes = redshift_nodes(20)
    filters = [load_filter(name) for name in curves_for_bands(bands).values()]
    weights = filter_weights(filters, nodes)
    fluxes = observed_fluxes(np, library.spectra, library.drift, weights, nodes)
    flux, middle = 10 ** (0.4 * (23.9 - magnitude)), len(bands) // 2
    band, log_flux = np.array([middle]), np.log([flux])
    prior = prior_tables(library.luminosity_functions, nodes, fluxes, band, log_flux)[0][0]
    prior = prior.astype(float) * (library.is_agn == agn)[:, None]
    if z is not None:
        prior *= np.abs(nodes - np.log1p(z)) < 0.006
    pairs = rng.choice(prior.size, n, p=prior.ravel() / prior.sum())
    component, node = np.divmod(pairs, len(nodes))
    mix = np.column_stack([np.ones(n), rng.standard_normal((n, 3))])
    true = np.einsum("nj,njb->nb", mix, fluxes[component, node])
    true *= flux / fluxes[component, node, 0, middle, None]
    true *= 10 ** rng.uniform(-0.15, 0.15, (n, 1))
    error = np.full(true.shape, 0.03 * flux)
    redshift = np.expm1(nodes[node] + rng.uniform(-0.005, 0.005, n))
    return Catalog.from_fluxes(bands, rng.normal(true, error), error, z=redshift)


def drawn_stars(n, temperatures, bands=BANDS, magnitude=23.0, kind=0, seed=0):
    """Stars of this kind and range of temperature, with errors of 3% of their brightest flux."""
    rng, library = np.random.default_rng(seed), load_stars()
    curves = at_rest([load_filter(name) for name in curves_for_bands(bands).values()])
    low, high = temperatures
    is_such = (library.kind == kind) & (low <= library.temperature) & (library.temperature <= high)
    true = library.through(curves).fluxes[rng.choice(np.flatnonzero(is_such), n), 0]
    true = true / true.max(1, keepdims=True) * 10 ** (0.4 * (23.9 - magnitude))
    error = np.full(true.shape, 0.03 * true.max())
    return Catalog.from_fluxes(bands, rng.normal(true, error), error, z=np.zeros(n))
