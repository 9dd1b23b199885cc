"""From the records of any earlier release to this one's, for model files and pickles alike."""

from collections.abc import Callable

from bayesmf._native.records import Record

# Step k takes the `model` and `stream` records of version k + 1, and returns those of the next.
# `stream` is empty for a batch estimator. A step does not change what it is given.
_STEPS: list[Callable[[Record, Record], tuple[Record, Record]]] = []

VERSION = len(_STEPS) + 1


def upgraded(version: int, model: Record, stream: Record) -> tuple[Record, Record]:
    """Return the records of this format version as they are in the present one."""
    if version not in range(1, VERSION + 1):
        raise ValueError(
            f"The model has format version {version}, and this release reads 1 to {VERSION}. "
            "Upgrade bayesmf to open it."
        )
    for step in _STEPS[version - 1 :]:
        model, stream = step(model, stream)
    return model, stream
