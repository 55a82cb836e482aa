"""Runs lephare or eazy without spectra, in an environment of its own.

population_peer.py lephare|eazy FOLDER TEMPLATES PEERS_DATA

FOLDER holds what templates.py prepares. For each setting, it gains results/SETTING.npz, with the
PDFs, the peer's own point estimates and 68% limits, and the CPU time less the library's making.
"""

import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
from templates_peer import eazy_config, lephare_config, lephare_table, nearest

INFRARED = 11_000  # angstroms
ZERO_POINT_ROWS, ZERO_POINT_ROUNDS = 400, 3

# The file of eazy's template error function, its amplitude, and the floor on the errors.
TEMPLATE_ERRORS = {
    "default": ("uvista_nmf/template_error_10.def", 0.2, 0.01),
    "v1.0": ("TEMPLATE_ERROR.eazy_v1.0", 0.5, 0.01),
    "cosmos2020": ("template_error_cosmos2020.txt", 1.0, 0.05),
}


def save(setting, grid, density, points, limits, seconds):
    np.savez_compressed(
        f"results/{setting}.npz",
        grid=grid,
        density=np.asarray(density, np.float32),
        points=points,
        limits=limits,
        seconds=seconds,
    )


def lephare(folder, templates, data, test):
    """Its defaults, with the four dust laws and the lines of its COSMOS example."""
    shutil.copytree(data / "ext", "ext", dirs_exist_ok=True)
    is_infrared = test["pivots"] > INFRARED
    config = lephare_config(folder, templates, test) | {
        "MOD_EXTINC": "18,26,26,33,26,33,26,33",
        "EM_DISPERSION": "0.5,1.,1.5",
        "ERR_SCALE": ",".join(np.where(is_infrared, "0.05", "0.02")),
        "Z_STEP": "0.04,0.,15." if is_infrared.any() else "0.02,0.,6.",
    }
    import lephare as lp

    lp.prepare(config, star_config=None, qso_config=None)
    table = lephare_table(test, np.full(len(test["id"]), -99.0))
    red = nearest(test["pivots"], 7700)
    for setting, more in {"no prior": {}, "prior": {"NZ_PRIOR": f"{red},{red}"}}.items():
        start = time.process_time()
        found, _ = lp.process(config | more, table, write_outputs=True)
        save(
            setting,
            grid=np.array(found.meta["BAY_ZG"].split(), float),
            density=found["PDF_BAY_ZG()"],
            points=[found["Z_BEST"], found["Z_MED"]],
            limits=[found["Z_MED68_LOW"], found["Z_MED68_HIGH"]],
            seconds=time.process_time() - start,
        )


def eazy(folder, templates, data, test):
    """Each template error function, and then the last with zero points from its own fits."""
    from eazy.photoz import PhotoZ

    has_infrared = test["pivots"].max() > INFRARED
    prior, wavelength = ("F160W_TAO", 15_400) if has_infrared else ("R_extend", 6500)
    config = eazy_config(templates, test) | {
        "PRIOR_FILE": str(data / "templates" / f"prior_{prior}.dat"),
        "PRIOR_FILTER": nearest(test["pivots"], wavelength),
        "Z_MAX": 15.0 if has_infrared else 6.0,
    }
    if has_infrared:  # the twelve lack the blue continua and strong lines of JWST's galaxies
        lists = [Path(config["TEMPLATES_FILE"]), *Path("templates/sfhz").glob("*.param")]
        Path("both.param").write_text("\n".join(path.read_text().strip() for path in lists))
        config["TEMPLATES_FILE"] = "both.param"
    library = None
    for setting, (file, amplitude, floor) in TEMPLATE_ERRORS.items():
        errors = {
            "TEMP_ERR_FILE": str(data / "templates" / file),
            "TEMP_ERR_A2": amplitude,
            "SYS_ERR": floor,
        }
        fit = PhotoZ(
            translate_file="zphot.translate", params=config | errors, n_proc=-1, tempfilt=library
        )
        library = fit.tempfilt
        eazy_fit(setting, fit)

    rows = np.linspace(0, fit.NOBJ - 1, ZERO_POINT_ROWS).astype(int)
    for _ in range(ZERO_POINT_ROUNDS):
        fit.iterate_zp_templates(idx=rows, update_templates=False, n_proc=0)
    eazy_fit(f"{setting}, zero points", fit)


def eazy_fit(setting, fit):
    """One pass over the redshifts serves with the priors and without."""
    start = time.process_time()
    fit.fit_catalog(n_proc=0, get_best_fit=False)
    shared = time.process_time() - start
    for name, prior in {"no prior": False, "prior": True}.items():
        start = time.process_time()
        peak, _ = fit.get_maxlnp_redshift(prior=prior, beta_prior=prior)
        fit.zbest = peak  # without which it gives no percentiles
        low, median, high = fit.pz_percentiles([16, 50, 84]).T
        seconds = shared + time.process_time() - start
        save(f"{setting}, {name}", fit.zgrid, np.exp(fit.lnp), [peak, median], [low, high], seconds)


if __name__ == "__main__":
    peer, (folder, templates, data) = sys.argv[1], (Path(a).resolve() for a in sys.argv[2:])
    os.chdir(folder)
    Path("results").mkdir()
    {"lephare": lephare, "eazy": eazy}[peer](folder, templates, data, np.load("test.npz"))
