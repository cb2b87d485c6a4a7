"""Such code on a GPU."""

from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any

from tenorite import abi
from tenorite.abi import manifest
from tenorite.abi.packing import ParamPacker
from tenorite.cache.kernels import Compiled
from tenorite.capture.guards import Guards
from tenorite.compiler.cuda_cpp import parameters
from tenorite.compiler.cuda_cpp.source import Function, Image
from tenorite.errors import DriverError, LaunchError
from tenorite.runtime.cuda import jit_link, versions
from tenorite.runtime.cuda.device import Gpu
from tenorite.runtime.cuda.kernel import GpuKernel, unload
from tenorite.runtime.launch_config import LaunchConfig
from tenorite.types.core import AggregateType, ArrayType, Specialisation


class LoadedModule:
    """Its kernels share it, as they share its variables."""

    handle: object = None

    def __init__(self, gpu: Gpu, image: Image, file: str) -> None:
        self.gpu, self.image = gpu, image
        try:
            with gpu.context.current() as cuda:
                self.handle = jit_link.load(cuda, image.data, is_ptx=True)
        except DriverError as error:
            raise DriverError(f"{gpu.name} ({gpu.arch}) cannot load {file}: {error}") from None

    def __del__(self) -> None:
        if self.handle is not None:
            self.gpu.retired.append(partial(unload, self.gpu, self.handle, ()))

    def slots_of(self, function: Function) -> list[parameters.ParameterSlot]:
        if function.slots is not None:
            return function.slots
        versions.require(self.gpu.context.cuda.version, 12040, "launching a cubin")
        found = []
        with self.gpu.context.current() as cuda:
            handle = cuda.cuModuleGetFunction(self.handle, function.symbol.encode())
            for at in count():
                try:
                    found.append(
                        parameters.ParameterSlot(int(cuda.cuFuncGetParamInfo(handle, at)[1]))
                    )
                except DriverError as error:  # which is how it says that there are no more
                    if error.code != "CUDA_ERROR_INVALID_VALUE":
                        raise
                    break
        return found


class LoadedKernel(GpuKernel):
    def __init__(
        self,
        module: LoadedModule,
        name: str,
        function: Function,
        given: Specialisation,
        entry: manifest.Entry | None,
    ) -> None:
        self._module, self._entry, own = module, entry, module.slots_of(function)
        if entry:
            if [each.size for each in own] != [each["size"] for each in manifest.parameters(entry)]:
                raise LaunchError(f"the manifest is not of this {name}: their parameters differ")
            types, interface = parameters.fit_to_manifest(entry, given), entry.interface
        else:
            assert isinstance(given.types[0], AggregateType)
            types = parameters.fit(name, own, given.types[0].items)
            arrays = (
                slot for slot, of in zip(own, types, strict=True) if isinstance(of, ArrayType)
            )
            written = tuple(not each.is_const for each in arrays)
            interface = abi.Interface(function.symbol, written, (), (), False, 0, 0, (), False)
        super().__init__(module.gpu, name, Compiled("", interface, Guards()), ParamPacker(types))

    def _load(self, cuda: Any, compiled: Compiled) -> object:
        self._unload = partial(_release, self._module, self._record)
        return self._module.handle

    def keep_loaded(self) -> None:
        if self._unload:
            self.gpu.kept.append(self._module)
        super().keep_loaded()

    def _own_offsets(self) -> Sequence[int]:
        if self._entry:
            return self.packer.offsets
        extents = [range(at + 8, at + 8 + 16 * of.rank) for at, of in self.packer.arrays]
        return [at for at in self.packer.offsets if not any(at in each for each in extents)]

    def check(self, shape: LaunchConfig) -> None:
        if self._entry and shape.grid[1:] + shape.block[1:] != (1, 1, 1, 1):
            for each in (each for each in self._entry.arguments if each.facts.disjoint):
                raise LaunchError(
                    f"parameter '{each.name}' is tn.Disjoint, so it needs a 1-D launch"
                )
        super().check(shape)


def _release(module: LoadedModule, records: Sequence[int]) -> None:
    unload(module.gpu, None, records)
