"""An ensemble of mixture-density networks."""

from pzazz.methods.network.estimator import Network
from pzazz.methods.network.model import NetworkModel

__all__ = ["Network", "NetworkModel"]
