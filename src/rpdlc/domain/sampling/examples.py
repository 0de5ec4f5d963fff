"""Training examples: the features, labels and logit offsets of sampled pairs."""

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import ArrayDict, BoolArray, Float32Array, Int64Array
from rpdlc.domain.compute.rows import concatenate_rows
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.graph.random_sampling import hash_to_unit_interval


@attrs.frozen(eq=False)
class Examples:
    """A network's training and validation set, with a row for each labeled pair."""

    inputs: ArrayDict
    """Each is [example, orientation, ...]. An example's logit is the mean over its orientations."""
    labels: Float32Array
    offsets: Float32Array
    """Added to the logit in training only, to correct the sampling bias (logQ correction)."""
    keys: Int64Array
    """`Kind.compute_keys` of each example's pair."""
    validation: BoolArray
    """Whether each example is withheld from training."""
    is_ignored: BoolArray | None = None
    """Whether each example is withheld from validation too."""

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def concatenate(cls, parts: list[Examples]) -> Examples:
        """Return the rows of all `parts`. Their inputs are emptied, to limit the peak memory."""
        inputs = {
            name: concatenate_rows([part.inputs.pop(name) for part in parts])
            for name in list(parts[0].inputs)
        }
        return cls(
            inputs,
            labels=np.concatenate([part.labels for part in parts]),
            offsets=np.concatenate([part.offsets for part in parts]),
            keys=np.concatenate([part.keys for part in parts]),
            validation=np.concatenate([part.validation for part in parts]),
        )

    def to_arrays(self) -> ArrayDict:
        """Return the examples as arrays, by the column names of the feature cache."""
        pairs = Pairs.unpack(self.keys)
        return {
            "node_a": pairs.sources,
            "node_b": pairs.targets,
            "label": self.labels,
            "logit_offset": self.offsets,
            "validation": self.validation,
            **self.inputs,
        }

    @classmethod
    def from_arrays(cls, arrays: ArrayDict) -> Examples:
        """Return the examples whose `to_arrays` gave `arrays`."""
        inputs = dict(arrays)
        keys = Pairs(inputs.pop("node_a"), inputs.pop("node_b")).pack()
        labels, offsets = inputs.pop("label"), inputs.pop("logit_offset")
        validation = inputs.pop("validation")
        return cls(inputs, labels, offsets, keys, validation)

    def exclude_from_validation(self, keys: Int64Array) -> Examples:
        """Return a copy that ignores the validation rows with `keys`, whatever their labels.

        The training rows do not change.
        """
        return attrs.evolve(self, is_ignored=self.validation & np.isin(self.keys, keys))

    @property
    def validation_rows(self) -> Int64Array:
        """The indices of the validation examples that are not ignored."""
        if self.is_ignored is None:
            return np.flatnonzero(self.validation)
        return np.flatnonzero(self.validation & ~self.is_ignored)


def select_validation_rows(
    keys: Int64Array, labels: BoolArray, fraction: float, seed: int
) -> BoolArray:
    """Return the validation mask, by a hash of `keys`. It holds `fraction` of the positives."""
    hashes = hash_to_unit_interval(keys, seed)
    return hashes <= float(np.quantile(hashes[labels], fraction))
