"""Runs nway on FITS files of id, ra, dec and pos_err.

nway_peer.py OUTPUT.npz RADIUS AREA FRACTION FILE FILE ...
"""

import json
import sys
import time

import numpy as np
import nwaylib
from astropy.io import fits

output, radius, area, fraction, *paths = sys.argv[1:]
start = time.perf_counter()
tables = []
for at, (path, own) in enumerate(zip(paths, area.split(","), strict=True)):
    data = fits.getdata(path)
    ra, dec, error = (np.array(data[name], float) for name in ("ra", "dec", "pos_err"))
    tables.append({"name": f"c{at}", "ra": ra, "dec": dec, "error": error, "area": float(own)})
    tables[-1] |= {"mags": [], "magnames": [], "maghists": []}
fractions = np.array([1, *map(float, fraction.split(","))])
found = nwaylib.nway_match(
    tables, float(radius), fractions, logger=nwaylib.NullOutputLogger()
).reset_index()
rows = found[[table["name"] for table in tables]].to_numpy(int)
np.savez(
    output,
    rows=rows,
    p_any=found["prob_has_match"],
    p_i=found["prob_this_match"],
    flag=found["match_flag"],
)
print(json.dumps({"seconds": time.perf_counter() - start}))
