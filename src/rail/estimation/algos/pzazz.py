"""Any pzazz method as a pair of RAIL stages."""

from typing import Any

import numpy as np
import qp
import tables_io
from ceci.config import StageParameter as Param
from rail.core.common_params import SharedParams
from rail.core.data import ModelHandle
from rail.estimation.estimator import CatEstimator
from rail.estimation.informer import CatInformer

from pzazz.integrations import rail as bridge


def _shared(*names: str) -> dict[str, Param]:
    photometry = ("bands", "err_bands", "nondetect_val", "nonobserved_val", "mag_limits")
    return {name: SharedParams.copy_param(name) for name in (*photometry, *names)}


def _photometry(stage: Any) -> bridge.Photometry:
    config, options = stage.config, stage.config_options
    return bridge.Photometry(
        config.bands,
        config.err_bands,
        config.nondetect_val,
        config.nonobserved_val,
        config.mag_limits,
        chosen=any(config[name] != options[name].default for name in ("bands", "err_bands")),
    )


class PzazzInformer(CatInformer):
    """Fit any pzazz method to a training set."""

    name = "PzazzInformer"
    entrypoint_function = "inform"
    interactive_function = "pzazz_informer"
    config_options = CatInformer.config_options.copy()
    config_options.update(
        _shared("redshift_col", "zmax"),
        method=Param(str, "auto", msg="The pzazz method, such as auto, gpz, tpz or templates"),
        settings=Param(dict, {}, msg="The method's settings, and any other keywords of pzazz.fit"),
        target=Param(
            str, "", msg="A file like the input, of the sources that the method should adapt to"
        ),
        seed=Param(int, 0, msg="Random seed"),
        threads=Param(int, 1, msg="CPU threads"),
    )

    def run(self) -> None:
        """Fit the method to the stage's input, and store the model as its output."""
        config = self.config
        target = self._columns(tables_io.read(config.target)) if config.target else None
        options = {name: config[name] for name in ("method", "zmax", "seed", "threads")}
        options |= {"z": config.redshift_col or None, **config.settings}
        self.model = bridge.inform(
            self._columns(self.get_data("input")), target, _photometry(self), options
        )
        self.add_data("model", self.model)

    def _columns(self, data: Any) -> dict[str, Any]:
        group = self.config.hdf5_groupname
        return self._convert_table_format(data[group] if group else data)


class PzazzEstimator(CatEstimator):
    """Redshift PDFs from the model of a PzazzInformer, or from one that pzazz itself fitted."""

    name = "PzazzEstimator"
    entrypoint_function = "estimate"
    interactive_function = "pzazz_estimator"
    config_options = CatEstimator.config_options.copy()
    config_options.update(
        _shared(),
        check_units=Param(
            bool,
            True,
            msg="Refuse a first chunk that is plainly in other units than the training set",
        ),
        settings=Param(
            dict, {}, msg="Keywords of the model's predict, such as allow_missing_bands"
        ),
        threads=Param(int, 1, msg="CPU threads"),
    )

    def open_model(self, tag: str = "model", **kwargs: Any) -> Any:
        """Take a model as RAIL does, or as a pzazz model file or object."""
        given = kwargs.get(tag)
        path = given.path if isinstance(given, ModelHandle) and not given.has_data else given
        # RAIL would take our own file for a pickle, and log every byte of a model in memory as
        # its path.
        bypass_rail = bridge.is_model_file(path) or not isinstance(given, str | ModelHandle)
        self.model = path if bypass_rail else super().open_model(tag, **kwargs)
        return self.model

    def _initialize_run(self) -> None:
        super()._initialize_run()
        self._photoz = bridge.unpacked(self.model)

    def _process_chunk(self, start: int, end: int, data: Any, first: bool) -> None:
        config = self.config
        columns = self._convert_table_format(data)
        options = {
            "check_units": first and config.check_units,
            "threads": config.threads,
            **config.settings,
        }
        pdfs = bridge.estimate(self._photoz, columns, _photometry(self), options)
        z = np.linspace(config.zmin, config.zmax, config.nzbins)
        density, ancillary = bridge.on_grid(pdfs, z)
        ensemble = qp.Ensemble(qp.interp, data={"xvals": z, "yvals": density}, ancil=ancillary)
        self._do_chunk_output(ensemble, start, end, first, data=columns)
