"""Arrays on an accelerator. Kernels reach them through the array API, and results come back as NumPy."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError

Tensor: TypeAlias = Any  # an array of NumPy or of any other library that follows the array API

_namespaces: dict[type, Any] = {np.ndarray: np}


def is_foreign(array: object) -> bool:
    """Whether this is an array of PyTorch, CuPy or the like."""
    return not isinstance(array, np.ndarray) and hasattr(array, "__dlpack__") and hasattr(array, "device")


def namespace(array: Tensor) -> Any:
    if type(array) not in _namespaces:
        from array_api_compat import array_namespace

        _namespaces[type(array)] = np if isinstance(array, np.ndarray) else array_namespace(array)
    return _namespaces[type(array)]


def block_size(array: Tensor, on_a_core: int) -> int:
    """The numbers in a block: a core wants them in its cache, and an accelerator wants many at once."""
    return on_a_core if isinstance(array, np.ndarray) else 2**8 * on_a_core


def on_host(array: Tensor) -> Array:
    if isinstance(array, np.ndarray):
        return array
    if hasattr(array, "resolve_conj"):  # PyTorch exports neither a lazy conjugate nor a gradient
        array = array.detach().resolve_conj()
        if array.is_cuda:  # a copy to pinned memory is ten times as fast
            array = import_module("torch").empty_like(array, device="cpu", pin_memory=True).copy_(array)
    return np.from_dlpack(array, device="cpu")


def to_device_of(values: Tensor, other: Tensor) -> Tensor:
    """Move values to the library and the device of `other`."""
    if isinstance(other, np.ndarray):
        return on_host(values)
    if not isinstance(values, np.ndarray):
        return values
    # PyTorch takes neither negative strides nor read-only memory.
    return namespace(other).asarray(np.require(values, requirements=["C", "W"]), device=other.device)


def cast(array: Tensor, dtype: np.dtype) -> Tensor:
    xp = namespace(array)
    return (
        array.astype(dtype, copy=False) if xp is np else xp.astype(array, getattr(xp, dtype.name), copy=False)
    )


def empty_on_device_of(other: Tensor, shape: tuple[int, ...], dtype: np.dtype) -> Tensor:
    xp = namespace(other)
    return (
        np.empty(shape, dtype)
        if xp is np
        else xp.empty(shape, dtype=getattr(xp, dtype.name), device=other.device)
    )


def dtype_of(array: Tensor) -> np.dtype:
    """An array's type as NumPy names it. One that NumPy lacks, such as bfloat16, counts as float32."""
    dtype: np.dtype = array.dtype
    if isinstance(dtype, np.dtype):
        return dtype
    return np.dtype(np.sctypeDict.get(str(dtype).rpartition(".")[2], np.float32))


def conjugate(array: Tensor) -> Tensor:
    return namespace(array).conj(array) if dtype_of(array).kind == "c" else array


def looked_up(table: Array, places: Tensor) -> Tensor:
    """The table's entries at these places, which are rounded down."""
    if isinstance(places, np.ndarray):
        return table.take(places.astype(np.intp), mode="clip")  # no place is outside, but checking is slow
    xp = namespace(places)
    entries = xp.take(to_device_of(table, places), xp.astype(xp.reshape(places, (-1,)), xp.int64))
    return xp.reshape(entries, places.shape)


def example_on(device: Any) -> Tensor:
    """An empty array on the device. A name such as "cuda:1" goes to PyTorch, or to CuPy without it."""
    if device is None or device == "cpu":
        return np.empty(0)
    device = f"cuda:{device}" if isinstance(device, int) else device
    library = type(device).__module__.partition(".")[0]
    if isinstance(device, str):
        library = next(filter(find_spec, ("torch", "cupy")), "")
        if not library:
            raise EigenshotError(f"device is {device!r}, but neither PyTorch nor CuPy is there: install one")
    try:
        module = import_module(library)
        if library == "cupy" and isinstance(device, str):
            device = module.cuda.Device(int(device.removeprefix("cuda").lstrip(":") or 0))
        return namespace(module.empty(0)).empty(0, device=device)
    except Exception as error:  # each library has its own way to say no
        cause = str(error).partition("\n")[0]
        raise EigenshotError(f"device {device!r} can't be used ({cause}): give one like 'cuda:0'") from error
