"""Spectra, what absorbs them, and their fluxes through filters. Wavelengths are in angstroms and spectra are f_nu."""
