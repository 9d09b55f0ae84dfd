"""What a Keras model calls its inputs."""

from typing import Any


def input_name(tensor: Any) -> str:
    """The name of the Input layer that made the tensor."""
    return getattr(tensor, "_keras_history", [tensor])[0].name.partition(":")[0]
