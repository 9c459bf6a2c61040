"""Decides whether a call runs on the CPU or on a GPU."""


def check_device(device: str | None, *arrays: object) -> None:
    """Refuse anything but the CPU."""
    if device is not None and device != "cpu":
        raise ValueError(f"device must be None or 'cpu', got {device!r}")


def describe_cuda() -> str:
    return "not supported by this version"
