"""Spectra, what absorbs them, and their fluxes through filters.

Wavelengths are in angstroms. A spectrum is f_nu in each cell of `curves.WAVELENGTH`.
"""
