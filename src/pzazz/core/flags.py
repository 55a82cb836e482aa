"""The flag bits, and what each output column means."""

from enum import IntFlag


class Flag(IntFlag):
    """Reasons to distrust a redshift. The `flags` column is the sum of those that apply.

    Attributes
    ----------
    NO_PHOTOMETRY
        1: the source has no usable photometry, and so no PDF.
    OUTSIDE_COVERAGE
        2: its photometry lies outside what the training set covers.
    AT_GRID_EDGE
        4: its PDF is piled against the grid's upper edge.
    FALLBACK
        8: its PDF comes from a fallback model.
    STAR
        16: it looks like a star.
    POOR_FIT
        32: no spectrum of the population model fits it.
    """

    # Output files hold these numbers: append, and never renumber.
    NO_PHOTOMETRY = 1
    OUTSIDE_COVERAGE = 2
    AT_GRID_EDGE = 4
    FALLBACK = 8
    STAR = 16
    POOR_FIT = 32


FLAG_MEANINGS = {
    Flag.NO_PHOTOMETRY: "no usable photometry",
    Flag.OUTSIDE_COVERAGE: "unlike the sources it was fitted to",
    Flag.AT_GRID_EDGE: "PDF piled against the grid's upper edge",
    Flag.FALLBACK: "a fallback model was used",
    Flag.STAR: "looks like a star",
    Flag.POOR_FIT: "no spectrum fits",
}

DESCRIPTIONS = {
    "id": "Identifier from the input, or the row number from 0",
    "z_phot": "Best redshift",
    "z_mode": "Redshift of highest probability density",
    "z_mean": "Mean of the PDF",
    "z_median": "Median of the PDF",
    "z_std": "Standard deviation of the PDF",
    "z_lo68": "16th percentile of the PDF",
    "z_hi68": "84th percentile of the PDF",
    "z_lo95": "2.5th percentile of the PDF",
    "z_hi95": "97.5th percentile of the PDF",
    "z_conf": "Probability within rms_factor (1+z) of z_phot",
    "z_peak2": "Redshift of the second peak; NaN if there is none",
    "p_peak2": "Probability in the second peak",
    "n_bands": "Number of bands with a measured flux",
    "flags": "Bits: 1 no data, 2 uncovered, 4 edge, 8 fallback, 16 star, 32 misfit",
    "z_conf_mode": "Probability within rms_factor (1+z) of z_mode",
    "z_conf_mean": "Probability within rms_factor (1+z) of z_mean",
    "z_err_mode": "Half the width of the 68% interval centred on z_mode",
    "z_err_mean": "Half the width of the 68% interval centred on z_mean",
    "group": "Whose model gave the PDF; pooled marks a fallback",
    "in_all_planes": "Inside the 90% training contour of every colour-colour plane",
    "in_any_plane": "Inside the 90% training contour of some colour-colour plane",
    "log_lx": "log10 of the rest-frame X-ray luminosity, erg/s, at z_spec or z_phot",
    "log_lx_lo68": "16th percentile of log_lx, from the spectrum or PDF",
    "log_lx_hi68": "84th percentile of log_lx, from the spectrum or PDF",
    "p_lx_above_42": "Probability of being no star, with log_lx above 42",
    "p_beyond": "Share of the PDF set by lying beyond the spectra",
    "p_templates": "Weight of the population model or templates in the PDF",
    "template": "The best template",
    "chi2": "Chi-square of the best spectrum, error floor included",
    "is_agn": "The best template is an AGN, alone or in a host",
    "p_agn": "Probability of the spectra that hold an AGN",
    "from_templates": "The PDF is the template fit's, not the learnt one",
    "n_estimates": "How many inputs had an estimate",
    "z_learnt": "z_phot of the learnt method",
    "z_templates": "z_phot of the template fit",
    "p_star": "Probability of being a star",
    "distilled": "The PDF and diagnostics are the distilled network's",
    "in_training": "A training source has exactly these fluxes",
    "z_phot_oof": "For a training source, z_phot from fits that never saw it",
    "gpz_mean": "Mean of the GPz prediction, not cut at z = 0",
    "gpz_sigma": "Standard deviation of the GPz prediction, not cut at z = 0",
    "var_density": "GPz variance from sparse training data",
    "var_noise": "GPz variance of redshift at fixed photometry",
    "extrapolative": "var_density exceeds a tenth of the rest of the variance",
    "var_input": "GPz variance from photometric noise and missing bands",
}
