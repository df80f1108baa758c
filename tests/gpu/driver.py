"""NVIDIA's driver, for the GPUs' names and the speed of its own copy."""

import ctypes
from collections.abc import Callable


class Driver:
    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise SystemExit(f"NVIDIA's driver is missing: {error}") from None
        self.call("cuInit", 0)

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise SystemExit(f"{name} failed with status {status}")

    def make(self, name: str, *arguments: object) -> ctypes.c_uint64:
        made = ctypes.c_uint64()
        self.call(name, ctypes.byref(made), *arguments)
        return made

    def names(self) -> list[str]:
        names = [
            ctypes.create_string_buffer(256) for _ in range(self.make("cuDeviceGetCount").value)
        ]
        for ordinal, name in enumerate(names):
            self.call("cuDeviceGetName", name, len(name), self.make("cuDeviceGet", ordinal).value)
        return [name.value.decode() for name in names]

    def copier(self, count: int) -> Callable[[], None]:
        first = self.make("cuDeviceGet", 0).value
        self.call("cuCtxSetCurrent", self.make("cuDevicePrimaryCtxRetain", first))
        size, stream = ctypes.c_size_t(count), self.make("cuStreamCreate", 0)
        places = [self.make("cuMemAlloc_v2", size) for _ in range(2)]

        def copy() -> None:
            self.call("cuMemcpyDtoDAsync_v2", *places, size, stream)
            self.call("cuStreamSynchronize", stream)

        return copy
