"""What Hone needs of each library's tensors. The caller has loaded the library already."""

import contextlib
import copy
import functools
import importlib
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from hone._libraries import UnknownLibraryError
from hone._native import View, array_of_bytes, new_array, view_of_dlpack
from hone.errors import InvalidArgumentError


class Framework:
    """Any library that speaks DLPack. Its arrays may be immutable, and its streams are unknown.

    So outputs are written in Hone's own memory, and the library adopts them once they are complete.
    """

    is_known = False  # Whether Hone can use its stream and its allocator on a GPU.

    def view(self, tensor: Any) -> View:
        return view_of_dlpack(tensor)

    def admit(self, tensor: Any, written: bool) -> None:
        """Raises unless a built-in operation may take the tensor."""
        if written and not self.is_writable(tensor):
            raise InvalidArgumentError("`out` is read-only; leave it out to get a new array")

    def is_writable(self, tensor: Any) -> bool:
        return hasattr(tensor, "__setitem__") and not hasattr(tensor, "at")  # JAX's are not.

    def dense(self, tensor: Any) -> Any:
        """The same values, in row-major order with no gaps."""
        view = self.view(tensor)
        is_kept = view.gpu >= 0 or _is_row_major(view)  # NumPy has no bf16.
        return tensor if is_kept else _numpy().from_dlpack(tensor).copy()

    def stream(self, gpu: int) -> int:
        return 0

    def strides(self, tensor: Any) -> Sequence[int]:
        """In any unit, and quickly."""
        return getattr(tensor, "strides", None) or ()

    def integers(self, tensor: Any) -> Sequence[int]:
        """Its elements, if they are whole numbers that can be read without waiting for a GPU."""
        return ()

    def clone(self, tensor: Any, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(tensor, memo)

    def owner(self, tensor: Any) -> object:
        """What lives for as long as its memory is in use."""
        while is_tensor(base := getattr(tensor, "base", None)):
            tensor = base
        return tensor

    def poison(self, gpu: int, size: int) -> object:
        """That many bytes from the library's allocator, all of them 255."""
        return None

    def empty(self, like: Any, shape: Sequence[int], dtype: str) -> Any:
        """A new tensor on the GPU of `like`. Unless the library is known, it is for `adopt`."""
        return new_array(dtype, shape, self.view(like).gpu)

    def adopt(self, like: Any, array: object) -> Any:
        """Makes a tensor of the kind of `like` from an array of Hone's, which is complete."""
        if from_dlpack := _importer_of(like):
            return from_dlpack(array)
        raise InvalidArgumentError(
            f"the library of a {type(like).__name__} has no from_dlpack; pass `out`"
        )

    def empty_like(self, like: Any, *shape: int) -> Any:
        return self.empty(like, shape, self.view(like).dtype)

    def workspace(self, like: Any, size: int) -> Any:
        return self.empty(like, (size,), "uint8")

    def from_bytes(self, like: Any, dtype: str, shape: Sequence[int], data: bytes) -> Any:
        """A tensor on the host, of the kind of `like` if that can be made, and else NumPy's."""
        if from_dlpack := _importer_of(like):
            return from_dlpack(array_of_bytes(dtype, shape, data))
        return _NumPy().from_bytes(like, dtype, shape, data)


def _importer_of(tensor: object) -> Callable[[object], Any] | None:
    """The `from_dlpack` of its namespace in the array API, or else of its class's package."""
    if namespace := getattr(tensor, "__array_namespace__", None):
        homes = [namespace()]
    else:
        homes = [sys.modules.get(k.__module__.partition(".")[0]) for k in type(tensor).__mro__]
    return next(filter(None, (getattr(home, "from_dlpack", None) for home in homes)), None)


def _is_row_major(view: View) -> bool:
    expected = 1
    for size, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True


def _numpy() -> Any:
    return importlib.import_module("numpy")


def _view_of_array(array: Any, address: int, gpu: int) -> View:
    size = array.itemsize
    if size == 0 or any(stride % size for stride in array.strides):  # A field of a record.
        return View(address, array.dtype.str, 1, (*array.shape, size), (*array.strides, 1), gpu)
    strides = [stride // size for stride in array.strides]
    return View(address, _name_of(array.dtype), size, array.shape, strides, gpu)


@functools.lru_cache(maxsize=64)  # NumPy spells it out anew each time, in Python.
def _name_of(dtype: Any) -> str:
    return str(dtype.name if dtype.isnative else dtype.str)


class _NumPy(Framework):
    def view(self, tensor: Any) -> View:
        if _name_of(tensor.dtype) in ("float32", "float64") and tensor.flags.carray:
            return view_of_dlpack(tensor)  # It is ten times as quick.
        return _view_of_array(tensor, tensor.ctypes.data, -1)

    def is_writable(self, tensor: Any) -> bool:
        return bool(tensor.flags.writeable)

    def dense(self, tensor: Any) -> Any:
        return tensor if tensor.flags.c_contiguous else tensor.copy()

    def integers(self, tensor: Any) -> Sequence[int]:
        return [*_numpy().asarray(tensor).flat] if tensor.dtype.kind in "biu" else ()

    def clone(self, tensor: Any, memo: dict[int, Any]) -> Any:
        """With the same strides."""
        numpy = _numpy()
        if type(tensor) is not numpy.ndarray or tensor.size == 0:
            return copy.deepcopy(tensor, memo)
        reaches = [(n - 1) * step for n, step in zip(tensor.shape, tensor.strides, strict=True)]
        memory = numpy.zeros(sum(map(abs, reaches)) + tensor.itemsize, "uint8")
        start = -sum(min(reach, 0) for reach in reaches)
        clone = numpy.ndarray(tensor.shape, tensor.dtype, memory, start, tensor.strides)
        clone[...] = tensor
        return clone

    def poison(self, gpu: int, size: int) -> object:
        return _numpy().full(size, 255, "uint8")

    def from_bytes(self, like: Any, dtype: str, shape: Sequence[int], data: bytes) -> Any:
        if dtype not in _numpy().sctypeDict:
            raise InvalidArgumentError(f"an output is {dtype}, which NumPy lacks")
        return _numpy().frombuffer(bytearray(data), dtype).reshape(shape)


class _Masked(_NumPy):
    def view(self, tensor: Any) -> View:
        raise InvalidArgumentError("Hone would ignore a masked array's mask; use filled()")


class _CuPy(Framework):
    is_known = True

    def __init__(self) -> None:
        self._cupy: Any = sys.modules["cupy"]

    def view(self, tensor: Any) -> View:
        return _view_of_array(tensor, tensor.data.ptr, tensor.device.id)

    def dense(self, tensor: Any) -> Any:
        return tensor if tensor.flags.c_contiguous else tensor.copy()

    def stream(self, gpu: int) -> int:
        return int(self._cupy.cuda.get_current_stream(gpu).ptr)

    def empty(self, like: Any, shape: Sequence[int], dtype: str) -> Any:
        with like.device:
            return self._cupy.empty(shape, dtype)

    def poison(self, gpu: int, size: int) -> object:
        with self._cupy.cuda.Device(gpu):
            return self._cupy.full(size, 255, "uint8")


class _Torch(Framework):
    is_known = True

    def __init__(self) -> None:
        self._torch: Any = sys.modules["torch"]
        # Every launch calls these, so no Python runs in them. The public way to the stream makes an
        # object, which costs as much as a launch.
        vars(self)["empty_like"] = self._torch.Tensor.new_empty
        with contextlib.suppress(UnknownLibraryError):
            from hone._torch_internals import raw_stream

            vars(self)["stream"] = raw_stream

    def stream(self, gpu: int) -> int:
        return int(self._torch.cuda.current_stream(gpu).cuda_stream)

    def view(self, tensor: Any) -> View:
        if not (tensor.is_cuda or tensor.is_cpu) or tensor.layout != self._torch.strided:
            raise InvalidArgumentError(f"Hone takes no {tensor.layout} tensor on {tensor.device}")
        if is_lazy(tensor):
            raise InvalidArgumentError("a lazy module's weight has no values yet")
        return View(
            tensor.data_ptr(),
            str(tensor.dtype).removeprefix("torch."),
            tensor.element_size(),
            tensor.shape,
            tensor.stride(),
            tensor.get_device(),
        )

    def admit(self, tensor: Any, written: bool) -> None:
        if tensor.requires_grad and self._torch.is_grad_enabled():
            raise InvalidArgumentError(
                "autograd does not see Hone's operations; detach the tensor, or use torch.no_grad()"
            )
        if tensor.is_neg():
            raise InvalidArgumentError("a tensor's sign is not in its memory; use resolve_neg()")

    def is_writable(self, tensor: Any) -> bool:
        return bool((tensor.is_cuda or tensor.is_cpu) and tensor.layout == self._torch.strided)

    def dense(self, tensor: Any) -> Any:
        return tensor.detach().to_dense().resolve_conj().resolve_neg().contiguous()

    def strides(self, tensor: Any) -> Sequence[int]:
        return tensor.stride() if tensor.layout is self._torch.strided else ()

    def integers(self, tensor: Any) -> Sequence[int]:
        is_whole = not (tensor.dtype.is_floating_point or tensor.dtype.is_complex)
        if is_whole and tensor.is_cpu and type(tensor) is self._torch.Tensor:
            with contextlib.suppress(RuntimeError):  # It is sparse, or a transform's stand-in.
                values = tensor.tolist()
                return values if isinstance(values, list) else [values]
        return ()

    def clone(self, tensor: Any, memo: dict[int, Any]) -> Any:
        """With all of its storage, since a kernel may read beyond the tensor."""
        leaf = tensor if tensor.is_leaf else tensor.detach().requires_grad_()
        clone = copy.deepcopy(leaf, memo)
        return clone if tensor.is_leaf else clone.view_as(clone)

    def owner(self, tensor: Any) -> object:
        return tensor.untyped_storage()

    def poison(self, gpu: int, size: int) -> object:
        device = f"cuda:{gpu}" if gpu >= 0 else "cpu"
        return self._torch.full((size,), 255, dtype=self._torch.uint8, device=device)

    def empty(self, like: Any, shape: Sequence[int], dtype: str) -> Any:
        return like.new_empty(shape, dtype=getattr(self._torch, dtype))

    def from_bytes(self, like: Any, dtype: str, shape: Sequence[int], data: bytes) -> Any:
        kind = getattr(self._torch, dtype)
        if not data:
            return self._torch.empty(shape, dtype=kind, device="cpu")
        return self._torch.frombuffer(bytearray(data), dtype=kind).reshape(shape)


@functools.lru_cache(maxsize=1024)
def framework_for(kind: Any) -> Framework | None:
    for library, name, framework in (
        ("torch", "Tensor", _Torch),
        ("numpy.ma", "MaskedArray", _Masked),
        ("numpy", "ndarray", _NumPy),
        ("cupy", "ndarray", _CuPy),
    ):
        if issubclass(kind, getattr(sys.modules.get(library), name, ())):
            return framework()
    return Framework() if hasattr(kind, "__dlpack__") else None


def is_tensor(value: Any) -> bool:
    return framework_for(value.__class__) is not None


def is_buffer(value: Any) -> bool:
    """Whether it is a tensor that is all in one piece of memory, and holds no Python objects."""
    if not is_tensor(value) or getattr(getattr(value, "dtype", None), "hasobject", False):
        return False
    try:
        view_of(value)
    except (InvalidArgumentError, RuntimeError):  # It is sparse, masked or nested.
        return False
    return True


def is_lazy(value: object) -> bool:
    return is_a(value, "torch.nn.parameter", "UninitializedTensorMixin")


def torch_modes() -> Hashable:
    """What changes the results of PyTorch's calls in this thread."""
    if (torch := sys.modules.get("torch")) is None:
        return None
    return (
        torch.is_grad_enabled(),
        torch.get_default_dtype(),
        torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu"),
        torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda"),
    )


def is_a(value: object, library: str, name: str) -> bool:
    """Without loading the library."""
    return isinstance(value, getattr(sys.modules.get(library), name, ()))


def framework_of(tensor: Any) -> Framework:
    if framework := framework_for(tensor.__class__):
        return framework
    raise InvalidArgumentError(f"a {type(tensor).__name__} is neither an array nor a DLPack tensor")


def view_of(tensor: object) -> View:
    return framework_of(tensor).view(tensor)
