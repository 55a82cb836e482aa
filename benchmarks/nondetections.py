"""dc2 from its raw files, with non-detections kept, and turned into gaps as the suite has them."""

from common import DATA, scored, show

import pzazz

train, test = (
    pzazz.read_catalog(DATA / f"raw/rail_dc2/test_dc2_{part}_9816.hdf5")
    for part in ("training", "validation")
)
rows = []
for method in ("gpz", "auto"):
    for kept in (True, False):
        pair = [c if kept else c.hiding(c.state == pzazz.State.UNDETECTED) for c in (train, test)]
        pdfs = pzazz.fit(
            *pair, method=method, effort="quick" if method == "auto" else None
        ).predict(pair[1])
        rows.append(
            {"method": method, "non-detections": "kept" if kept else "gaps", **scored(pdfs, test.z)}
        )
show(rows)
