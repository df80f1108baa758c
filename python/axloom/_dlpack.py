"""DLPack through NumPy, to which bfloat16 has to be shown as uint16."""

from typing import Any

import numpy as np

from . import _dtypes, _native

_UNSIGNED, _BFLOAT = 1, 4


class _Relabelled:
    def __init__(self, tensor: Any) -> None:
        self.tensor, self.is_bfloat = tensor, False

    def __dlpack__(self, **keywords: Any) -> Any:
        capsule = self.tensor.__dlpack__(**keywords)
        self.is_bfloat = _native.relabel_dlpack(capsule, _BFLOAT, _UNSIGNED)
        return capsule


def to_numpy(tensor: Any) -> np.ndarray:
    relabelled = _Relabelled(tensor)
    array = np.from_dlpack(relabelled)
    return array.view(_dtypes.to_numpy("bf16")) if relabelled.is_bfloat else array


def export(array: np.ndarray, **keywords: Any) -> Any:
    if array.dtype.name != "bfloat16":
        return array.__dlpack__(**keywords)
    capsule = array.view(np.uint16).__dlpack__(**keywords)
    _native.relabel_dlpack(capsule, _UNSIGNED, _BFLOAT)
    return capsule
