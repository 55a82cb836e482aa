"""The plain answer with which a run's report opens."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pzazz.metrics.forecast import Range

_NEARLY_ALL, _FEW = 0.9, 0.1  # shares of the target
_MANY_OUTLIERS = 20  # %


@dataclass(frozen=True)
class Expectation:
    """What the target's redshifts rest on, and the scores that are forecast for them.

    Attributes
    ----------
    on_spectra : float
        The share of the target that has spectra of like colour and magnitude.
    on_physics : float
        The share that has none, but that the population model or a template fits.
    scores : dict of str to Range
        "nmad", and "outliers" in percent.
    measured : dict of str to Range, optional
        The same scores of the target's own spectra, if it has any.
    """

    on_spectra: float
    on_physics: float
    scores: Mapping[str, Range]
    measured: Mapping[str, Range] | None = None

    @property
    def on_neither(self) -> float:
        """The rest of the target."""
        return max(1 - self.on_spectra - self.on_physics, 0.0)

    def sentences(self) -> list[str]:
        """The verdict, its grounds, and the forecast."""
        nmad, outliers = self.scores["nmad"], self.scores["outliers"]
        return [
            self._verdict(),
            f"{self.on_spectra:.0%} of the target rests on spectra like it, {self.on_physics:.0%} "
            f"on physics, and {self.on_neither:.0%} on neither.",
            f"Expect an NMAD of {nmad.value:.3f} ({nmad.low:.3f} to {nmad.high:.3f}), and "
            f"{outliers.value:.1f}% of outliers ({outliers.low:.1f} to {outliers.high:.1f}).",
        ]

    def summary(self) -> dict[str, Any]:
        """As validation.json holds it."""
        shares = {
            "on_spectra": self.on_spectra,
            "on_physics": self.on_physics,
            "on_neither": self.on_neither,
        }
        scores = {name: expected._asdict() for name, expected in self.scores.items()}
        return {"verdict": " ".join(self.sentences()), **shares, **scores}

    def _verdict(self) -> str:
        if self.measured and any(self.measured[s].low > self.scores[s].high for s in self.scores):
            return (
                "Beware: the target's own spectra score worse than the forecast allows. Unless "
                "they are untypical of it, check the units and the curves."
            )
        if self.on_neither > _FEW:
            return "Only in part: many sources rest on nothing, and their PDFs may be wrong."
        if self.scores["outliers"].value > _MANY_OUTLIERS:
            return "As PDFs, but not as single redshifts: this photometry leaves many in doubt."
        if self.on_spectra >= _NEARLY_ALL:
            return "Yes: the spectra cover the target."
        return "Yes, with care: physics carries sources that no spectra can check."
