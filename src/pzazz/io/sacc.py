"""Redshift distributions in the FITS layout of sacc, which Firecrown and TXPipe read."""

from pathlib import Path

from pzazz.core.stored import Array


def write_sacc(path: Path, z: Array, densities: dict[str, Array]) -> None:
    """Write each n(z), at the redshifts `z`, as a tracer of that name."""
    from astropy.io import fits

    hdus = [fits.PrimaryHDU(header=fits.Header({"SACCFVER": 2}))]
    for name, density in densities.items():
        header = {"SACCTYPE": "tracer", "SACCCLSS": "NZ", "SACCNAME": name}
        header |= {"SACCQTTY": "galaxy_shear", "EXTNAME": f"tracer:NZ:{name}"}
        columns = [fits.Column("z", "D", array=z), fits.Column("nz", "D", array=density)]
        hdus.append(fits.BinTableHDU.from_columns(columns, fits.Header(header)))
    fits.HDUList(hdus).writeto(path, overwrite=True)
