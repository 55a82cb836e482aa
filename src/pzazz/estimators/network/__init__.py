"""An ensemble of mixture-density networks."""

from pzazz.estimators.network.estimator import Network
from pzazz.estimators.network.model import NetworkModel

__all__ = ["Network", "NetworkModel"]
