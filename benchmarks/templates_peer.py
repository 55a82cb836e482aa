"""Runs lephare or eazy, in an environment of its own, and prints one line of JSON.

templates_peer.py lephare|eazy FOLDER TEMPLATES

FOLDER holds what templates.py prepares: the fluxes, the filter curves and the data files that
neither package ships. The peer's own output files are left there. Both peers get an error floor of
0.05 magnitudes and redshifts to 7. The rate is in CPU time, and leaves out the making of the model
library.
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
from astropy.table import Table

FLOOR = 0.05  # magnitudes
COLUMNS = (
    "IDENT",
    "Z_BEST",
    "Z_BEST68_LOW",
    "Z_BEST68_HIGH",
    "Z_MED",
    "Z_MED68_LOW",
    "Z_MED68_HIGH",
    "CHI_BEST",
)
# Where lephare keeps each of them.
FIELDS = (
    "spec",
    "zgmin[0]",
    "zgmin[1]",
    "zgmin[2]",
    "zgmed[0]",
    "zgmed[1]",
    "zgmed[2]",
    "chimin[0]",
)


def scored(z_phot, z, seconds):
    miss = np.where(z_phot >= 0, np.abs(z_phot - z) / (1 + z), np.inf)
    found = {
        "nmad": 1.4826 * np.median(miss),
        "outliers": 100 * np.mean(miss > 0.15),
        "rate": len(z) / seconds,
    }
    return {name: float(value) for name, value in found.items()} | {
        "z_phot": np.asarray(z_phot).tolist()
    }


def nearest(pivots, wavelength):
    """The band's number, from 1."""
    return 1 + int(np.argmin(np.abs(pivots - wavelength)))


def lephare_config(folder, templates, test):
    """Its default settings, for these bands and templates. Call this before importing it."""
    os.environ.update(LEPHAREDIR=str(folder), LEPHAREWORK=str(folder / "work"))
    shutil.copytree(
        templates.parent, folder / "sed" / "GAL" / templates.parent.name, dirs_exist_ok=True
    )
    unused = Path(
        "sed/GAL/BETHERMIN12/BETHERMIN12_MOD.list"
    )  # dust emission is not added, but its list must exist
    unused.parent.mkdir(exist_ok=True)
    unused.write_text(f"{templates.read_text().split()[0]} LW 1.0\n")
    keys = [
        f"{c} {'str' if c == 'IDENT' else 'float'} {f}\n"
        for c, f in zip(COLUMNS, FIELDS, strict=True)
    ]
    Path("alloutputkeys.txt").write_text("".join(keys))
    Path("output.para").write_text("\n".join([*COLUMNS, ""]))
    import lephare as lp

    blue = nearest(test["pivots"], 4500)
    return lp.default_cosmos_config | {
        "FILTER_REP": str(folder / "filt"),
        "FILTER_LIST": ",".join(f"{band}.pb" for band in test["bands"]),
        "FILTER_CALIB": "0",
        "GAL_SED": str(folder / "sed" / "GAL" / templates.parent.name / templates.name),
        "ZPHOTLIB": "CE_COSMOS",
        "MAG_REF": str(blue),
        "MABS_REF": str(blue),
        "MABS_CONTEXT": "0",
        "PARA_OUT": str(folder / "output.para"),
    }


def lephare_table(rows, z):
    columns = {"id": rows["id"]}
    for band, flux, error in zip(rows["bands"], rows["flux"].T, rows["error"].T, strict=True):
        columns |= {f"f_{band}": flux * 1e-29, f"e_{band}": error * 1e-29}
    return Table(
        columns | {"context": np.zeros(len(z), int), "zspec": z, "text": np.full(len(z), "-")}
    )


def lephare(folder, templates, test):
    """The COSMOS recipe: Calzetti's law alone, lines from the ultraviolet, its own N(z) prior."""
    red = nearest(test["pivots"], 7700)
    config = lephare_config(folder, templates, test) | {
        "EXTINC_LAW": "SB_calzetti.dat",
        "MOD_EXTINC": "13,31",
        "EB_V": "0.,0.05,0.1,0.2,0.3,0.4,0.5",
        "EM_DISPERSION": "0.5,1.,2.",
        "ERR_SCALE": ",".join([str(FLOOR)] * len(test["bands"])),
        "ERR_FACTOR": "1.",
        "NZ_PRIOR": f"{red},{red}",
        "ADAPT_BAND": str(red),
        "ADAPT_LIM": "10,26",
    }
    import lephare as lp

    def fit(**more):
        start = time.process_time()
        output, _ = lp.process(
            config | more, lephare_table(test, np.full(len(test["z"]), -99.0)), write_outputs=True
        )
        seconds = time.process_time() - start
        return {
            name: scored(output[name].value, test["z"], seconds) for name in ("Z_BEST", "Z_MED")
        }

    lp.prepare(config, star_config=None, qso_config=None)
    train = np.load("train.npz")
    offsets = lp.calculate_offsets_from_input(
        config | {"AUTO_ADAPT": "YES"}, lephare_table(train, train["z"])
    )
    return {"no": fit(), "zero points": fit(APPLY_SYSSHIFT=",".join(map(str, offsets)))}


def eazy_config(templates, test):
    """Write its input files, and return the settings that name them."""
    shutil.copytree(templates.parents[1], "templates", dirs_exist_ok=True)
    with Path("filters.res").open("w") as file:
        for band, pivot in zip(test["bands"], test["pivots"], strict=True):
            curve = np.loadtxt(f"filt/{band}.pb")
            file.write(f"{len(curve)} {band} lambda_c= {pivot}\n")
            np.savetxt(file, np.c_[1 : len(curve) + 1, curve])
    columns = {"id": test["id"], "z_spec": np.full(len(test["z"]), -1.0)}
    for number, (flux, error) in enumerate(zip(test["flux"].T, test["error"].T, strict=True), 1):
        columns |= {
            f"F{number}": np.nan_to_num(flux, nan=-99),
            f"E{number}": np.nan_to_num(error, nan=-99),
        }
    Table(columns).write("catalog.fits", overwrite=True)
    Path("zphot.translate").write_text("id id\n")
    return {
        "CATALOG_FILE": "catalog.fits",
        "FILTERS_RES": "filters.res",
        "TEMPLATES_FILE": f"templates/{templates.parent.name}/{templates.name}",
        "PRIOR_ABZP": 23.9,
        "N_MIN_COLORS": 3,
    }


def eazy(folder, templates, test):
    """All twelve templates at once, which hold their own dust and lines.

    Zero points are not adapted.
    """
    # Its own template error, about 1%, is not shipped. Beside the floor, a constant serves.
    np.savetxt("template_error.txt", np.c_[np.geomspace(90, 1e7, 50), np.full(50, 0.05)])
    from eazy.photoz import PhotoZ

    settings = eazy_config(templates, test) | {
        "TEMP_ERR_FILE": "template_error.txt",
        "SYS_ERR": FLOOR / 1.0857,
        "PRIOR_FILE": "prior.txt",
        "PRIOR_FILTER": nearest(test["pivots"], 7700),
        "Z_MAX": 7.0,
    }
    fit = PhotoZ(translate_file="zphot.translate", params=settings, n_proc=-1)
    start = time.process_time()
    fit.fit_catalog(n_proc=0, prior=True, get_best_fit=False)
    fit.fit_at_zbest(prior=True, n_proc=0)
    median, seconds = fit.pz_percentiles([50])[:, 0], time.process_time() - start
    return {
        "no": {
            "z_phot": scored(fit.zbest, test["z"], seconds),
            "z500": scored(median, test["z"], seconds),
        }
    }


if __name__ == "__main__":
    peer, folder, templates = sys.argv[1], Path(sys.argv[2]).resolve(), Path(sys.argv[3]).resolve()
    os.chdir(folder)
    print(
        "\n"
        + json.dumps(
            {"lephare": lephare, "eazy": eazy}[peer](folder, templates, np.load("test.npz"))
        )
    )
