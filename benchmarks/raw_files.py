"""Prints a Markdown table of every catalogue under raw/.

It gives the options that each needs, and what `inspect` makes of it.
"""

import json
import re
import shlex
from pathlib import Path

from click.testing import CliRunner
from common import DATA, show

from pzazz.cli.commands import cli

OPTIONS = {
    "COSMOS_first100specz.fits": "--preset lephare",
    "all_with_z_spec_filtered.ascii": "--unit ujy",
    "SDSS_MGS.test": "--z zs --preset sdss",
    "SDSS_QSO.tab.gz": "--z z --preset sdss",
    "rosat_classify.converted.csv": "--z Z_BEST",
    "S82X_HSC3_z_0_1_GaMPEN_1509_AGN.fits": (
        "--photometry '*' --photometry 'MAG_*' --photometry '*_SPIES'"
    ),
    "vvds_deep_veryreliable.csv": "--z ds_spectra.Z --photometry 'MAG_AUTO_*'",
    "zcosmost_bright20k.csv": "--z zpec",
    "multiband_phot.fits": "--photometry '*flux'",
    "COSMOS-Web_LRDs.dat": "--photometry 'm*'",
}
NO_CATALOGUES = re.compile(r"SOURCE|LICENSE|^qp_|^VISTA_Filt|\.(translate|inputs|pb|zout)$")


def outcome(path: Path, options: str) -> str:
    result = CliRunner().invoke(
        cli, ["inspect", str(path), "--json", *shlex.split(options)], catch_exceptions=False
    )
    if result.exit_code:
        cause = result.stderr.strip().removeprefix(f"Error: {path}: ")
        return "Opens; no bands" if cause.startswith("found no bands") else f"Refused: {cause}"
    found = json.loads(result.stdout)
    bands = found["bands"]
    units = ", ".join(
        dict.fromkeys(f"{band['unit'].partition(':')[0]} ({band['unit_from']})" for band in bands)
    )
    gaps = {
        state: sum(band["states"][state] for band in bands)
        for state in ("undetected", "unobserved")
    }
    names = " ".join(band["name"] for band in bands) if len(bands) < 20 else f"{len(bands)} bands"
    parts = [
        f"{found['rows']:,} rows",
        f"{found['redshifts']['usable']:,} redshifts in `{found['z']}`"
        if found["z"]
        else "no redshift",
        f"{names} in {units}",
        *(f"{count:,} {state}" for state, count in gaps.items() if count),
        *(["extinction corrected"] if any(band["extinction"] for band in bands) else []),
    ]
    return "; ".join(parts)


if __name__ == "__main__":
    paths = [path for path in sorted((DATA / "raw").glob("*/*")) if path.parent.name != "user_seds"]
    show(
        [
            {
                "File": f"{path.parent.name}/{path.name}",
                "Options": f"`{OPTIONS[path.name]}`" if path.name in OPTIONS else "",
                "What `inspect` finds": outcome(path, OPTIONS.get(path.name, "")),
            }
            for path in paths
            if not NO_CATALOGUES.search(path.name)
        ]
    )
