"""Simulated surveys, of galaxies and of X-ray AGN."""

from pzazz.simulation.agn import MOUNTRICHAS_BANDS, simulate_agn
from pzazz.simulation.galaxies import HATFIELD_BANDS, simulate
from pzazz.simulation.imaging import Band, as_columns

__all__ = ["HATFIELD_BANDS", "MOUNTRICHAS_BANDS", "Band", "as_columns", "simulate", "simulate_agn"]
