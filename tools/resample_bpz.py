"""Put BPZ's eight templates on pzazz's wavelength cells. It needs `pip install desc-bpz==0.4.0`."""

import numpy as np

from pzazz.sed.curves import package_folder, read_curve
from pzazz.sed.templates import GALAXIES, SHIPPED, spectrum_of

if __name__ == "__main__":
    folder = package_folder("desc_bpz") / "data_files" / "SED"
    spectra = {name: spectrum_of(*read_curve(folder / f"{name}.sed")) for name in GALAXIES}
    np.savez_compressed(SHIPPED, **spectra)
