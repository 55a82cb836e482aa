"""The analysis of Mountrichas et al. 2017 on two stand-ins.

They are Stripe 82X, beside its LePhare column, and SPIDERS.
"""

import tempfile

import numpy as np
from common import DATA, files, show

import pzazz
from pzazz.methods.validation import cross_validate
from pzazz.workflows.options import FitOptions
from pzazz.workflows.run_tables import against_spectra
from pzazz.workflows.training import Training


def tables(train, target, *names, **options):
    with tempfile.TemporaryDirectory() as folder:
        found = pzazz.run(train, target, folder, **options).validation["analysis"]
    for name in names:
        print(name)
        show(found[name])


(stripe,) = (DATA / "raw/stripe82x_lowz").glob("*.fits")
bands = {band: (band.upper(), f"{band.upper()}ERR") for band in (*"ugrizJHK", "W1", "W2")}
options = {
    "z": "REDSHIFT",
    "id": "REC_NO",
    "bands": bands,
    "method": "xray-tpz",
    "split_by": "CLASSIFICATION",
}
names = ("by_band_set", "split_or_feature", "comparison", "agreement", "luminosity")
tables(stripe, stripe, *names, xray_flux="FULL_FLUX", compare_with="PHOTOZ", **options)

# The file stops at z = 1. A learner trained on it inherits that limit, and LePhare did not, so hold
# both to it.
training = Training.of(stripe, None, FitOptions.from_keywords(options | {"keep": "PHOTOZ"}))
held = cross_validate(training.estimator, training.train, None, 0)
spectra, ours = training.train[held.rows], held.pdfs.estimates["z_phot"]
theirs = np.where((spectra.column("PHOTOZ") < 1) & (ours < 1), spectra.column("PHOTOZ"), np.nan)
show(against_spectra("both below z = 1", "LePhare", ours, theirs, spectra.z))

groups = {"optical": [*"ugriz"], "mir": ["W1", "W2"], "nir": [*"JHK"]}
options = {"method": "xray-tpz", "split_by": "morphology", "band_groups": groups}
tables(*files("spiders"), "by_band_set", "split_or_feature", "target_by_group", **options)
