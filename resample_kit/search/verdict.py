"""Whether resampling helped: the tuned sampler against the same classifier without a sampler."""

from dataclasses import dataclass

from resample_kit.metrics.bootstrap import Estimate
from resample_kit.metrics.scoring import Metric, RankingMetric


@dataclass(frozen=True)
class Verdict:
    """The finding depends on the interval alone, since the point estimate varies with the seed."""

    classifier: str  # the one that was scored with and without samplers
    metric: Metric
    gain: Estimate | None  # None if either side could not be scored
    beats_chance: bool = True  # whether the resampled side is significantly above chance level

    @property
    def helped(self) -> bool:
        """Whether the gain is significant. A gain that only reaches chance level does not count."""
        return self.gain is not None and self.gain.low > 0 and self.beats_chance

    def format_summary(self, *, classifier_resamples: bool = False) -> str:
        """Return the verdict as text. `classifier_resamples` says that it does so internally."""
        if self.gain is None:
            return (
                "The gain of resampling is not known: the classifier could not be scored both "
                "with and without a sampler."
            )
        if not self.beats_chance:
            return "Resampling did not help: with it, the score is not clearly above chance level."
        if self.helped:
            finding = "helped"
        else:
            finding = "did not help" if self.gain.high < 0 else "did not clearly help"
        baseline = "no sampler" if isinstance(self.metric, RankingMetric) else "a moved threshold"
        qualifier = ", which also resamples internally," if classifier_resamples else ""
        return (
            f"Resampling {finding}: compared with {baseline}, {self.classifier}{qualifier} scores "
            f"{self.gain.estimate:+.3f} in {self.metric.name} with the tuned sampler "
            f"(95% interval {self.gain.low:+.3f} to {self.gain.high:+.3f})."
        )
