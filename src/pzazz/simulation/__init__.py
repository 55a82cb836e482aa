"""Simulated surveys, of galaxies and of X-ray AGN.

Use them to try a method or a set of bands, and not to forecast a survey's accuracy. They have no
stars, clustering, Galactic extinction or wrong spectra. Their spectra are few, and are those of the
method `templates`, whose scores here therefore say nothing.

**Galaxies** (`simulate`) have the filters of Hatfield et al. 2020, with depths of our own, in
`HATFIELD_BANDS`. Counts go as 10^(0.33 m) from i = 17 to 25.5. Types and redshifts follow the HDF-N
prior of Benitez 2000 up to z = 5, with bright distant galaxies thinned. Spectra are blends of BPZ's
templates, with emission lines, Calzetti's dust up to E(B-V) = 0.5 and Madau's absorption. Each has
a random rest-frame curve of 0.075 mag (0.22 in the ultraviolet) and 0.02 mag in each band, which
the errors leave out. Whatever the bands, selection is in HSC i. The training set is half complete
at 23.3, a magnitude brighter for ellipticals, and loses half its galaxies by z = 1.6. The target is
half complete at 24.

**Observations** are of a field 1.5 degrees square, in 144 patches. A band's depth varies by 0.25
mag between them, and 0.8% lack it. Noise is Gaussian in flux, with a floor of 1%. Half the patches
publish every flux, and the rest call one below one sigma undetected.

**X-ray AGN** (`simulate_agn`) have the bands of Mountrichas et al. 2017, in `MOUNTRICHAS_BANDS`.
Luminosities follow a double power law whose knee brightens up to z = 2. Fluxes start at 4e-15
erg/s/cm2 and are half complete at twice that; the training set is so at r = 21.5, and the target at
21.8. A nucleus is a quasar with scatter in slope, torus and luminosity, which varies by 0.05 to
0.15 mag between the surveys' epochs. 75% of nuclei at log L = 42.5, and 15% at 45, have E(B-V) near
1. A source is extended if its host, near M = -21.7, is close and gives enough of the r band; 4% are
swapped. J, H and K are missing in 30% of the field, and WISE below five sigma or for 10% at random.
"""

from pzazz.simulation.agn import MOUNTRICHAS_BANDS, simulate_agn
from pzazz.simulation.galaxies import HATFIELD_BANDS, simulate
from pzazz.simulation.imaging import Band, as_columns

__all__ = ["HATFIELD_BANDS", "MOUNTRICHAS_BANDS", "Band", "as_columns", "simulate", "simulate_agn"]
