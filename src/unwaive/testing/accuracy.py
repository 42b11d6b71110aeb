"""A one-sided two-sample z-test of a benchmark score against its reference."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import NormalDist
from typing import Any

# What the running test has measured. The pytest plugin moves it into that test's report.
pending: list[str] = []
_SPEC = {
    "dtype": "auto",
    "quant_algo": None,
    "kv_cache_quant_algo": None,
    "spec_dec_algo": None,
    "extra_acc_spec": None,
}
_OVERRIDES = {"num_samples": "samples"} | {
    name: name for name in ("alpha", "beta", "sigma", "higher_is_better")
}


@dataclass(frozen=True)
class Gate:
    """`sigma` is the deviation of one sample's score, `alpha` the false-alarm rate and `beta` the miss rate."""

    reference: float
    samples: int
    sigma: float = 50
    alpha: float = 0.05
    beta: float = 0.2
    higher_is_better: bool = True

    def __post_init__(self) -> None:
        if not (
            self.samples >= 1
            and 0 <= self.sigma < math.inf
            and 0 < self.alpha <= 0.5
            and 0 < self.beta < 1
        ):
            raise ValueError(
                "samples must be at least 1, sigma not negative, alpha in (0, 0.5] and beta in (0, 1)"
            )

    @property
    def threshold(self) -> float:
        return self.reference + self._margin(self.alpha) * (1 if self.higher_is_better else -1)

    @property
    def theta(self) -> float:
        """The smallest loss that the gate reliably detects."""
        return -(self._margin(self.alpha) + self._margin(self.beta))

    def _margin(self, rate: float) -> float:
        return NormalDist().inv_cdf(rate) * self.sigma * math.sqrt(2 / self.samples)


@dataclass(frozen=True)
class Reference:
    """A row of a reference file. What it states overrides the arguments of `assert_accuracy`."""

    score: float
    task: str = ""
    threshold: float | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)


def read_reference(
    path: str | os.PathLike[str], model: str, *, metric: str = "accuracy", **spec: str | None
) -> Reference:
    """The model's first row that equals `spec` in all of: dtype, quant_algo, kv_cache_quant_algo, spec_dec_algo and
    extra_acc_spec. A key that is absent is never a wildcard.
    """
    import yaml

    if unknown := sorted(spec.keys() - _SPEC.keys()):
        raise TypeError(f"{unknown[0]} is not one of {', '.join(_SPEC)}")
    try:
        rows = (yaml.safe_load(Path(path).read_bytes()) or {}).get(model) or []
        row = next(
            (row for row in rows if all(row.get(k, v) == spec.get(k, v) for k, v in _SPEC.items())),
            None,
        )
        if row is not None:
            overrides = {name: float(row[key]) for key, name in _OVERRIDES.items() if key in row}
            threshold = float(row["threshold"]) if "threshold" in row else None
            return Reference(float(row[metric]), Path(path).stem.upper(), threshold, overrides)
    except (
        yaml.YAMLError,
        AttributeError,
        KeyError,
        TypeError,
        ValueError,
        RecursionError,
    ) as error:
        raise ValueError(
            f"{path} must map each model to a list of rows with a number `{metric}`: {error}"
        ) from None
    raise LookupError(
        f"{path} has no row for {model}{f' with {spec}' if spec else ''}; measure it, and add one"
    )


def assert_accuracy(
    score: float,
    *,
    reference: float | Reference,
    samples: int,
    sigma: float = 50,
    alpha: float = 0.05,
    higher_is_better: bool = True,
    task: str = "",
) -> None:
    """Fails if the score is worse than chance explains, or is not a number."""
    __tracebackhide__ = True
    row = reference if isinstance(reference, Reference) else Reference(reference)
    gate = replace(
        Gate(row.score, samples, sigma, alpha, higher_is_better=higher_is_better), **row.overrides
    )
    threshold = gate.threshold if row.threshold is None else row.threshold
    task = task or row.task or "score"
    said = f"{task} {score:.2f} against {threshold:.2f} (reference {row.score:.2f})"
    pending.append(said)
    print(
        f"Task: {task}\nReference accuracy: {row.score:.3f}\n"
        f"Threshold: {threshold:.3f}\nEvaluated accuracy: {score:.3f}"
    )
    is_off = row is reference and row.score == 0 and row.threshold is None
    if not (
        math.isfinite(score)
        and (is_off or (score >= threshold if gate.higher_is_better else score <= threshold))
    ):
        raise AssertionError(
            f"{said}: it must be at {'least' if gate.higher_is_better else 'most'} the threshold"
        )
