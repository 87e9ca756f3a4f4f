"""The probes for Theano's GPU back ends and cuDNN. graphc has neither's Ops, so all answer no."""

from graphc.compat.flags import config

cuda_available = cuda_enabled = pygpu_activated = False
pygpu = None

__all__ = ["cuda_available", "cuda_enabled", "pygpu", "pygpu_activated", "use"]


def use(device: str, *unused: object, **options: object) -> None:
    """The same as setting `config.device`."""
    config.device = device


def dnn_available(context_name: object = None) -> bool:
    """False. Convolution and pooling need no Op of cuDNN's to run on a GPU."""
    return False


dnn_available.msg = "graphc has no cuDNN Ops."  # type: ignore[attr-defined]
dnn_present = dnn_available
