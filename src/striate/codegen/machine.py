"""From a routine's description to LLVM's IR, to assembly, to an object, to a function in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import llvmlite.binding as llvm

from striate.codegen.builder import Builder
from striate.codegen.target import Target
from striate.forks import wait_at_fork

wait_at_fork(llvm.ffi.lib._lock._lock)  # llvmlite holds it during each call into LLVM


class Source(Protocol):
    """A frozen record that can write itself as code. Its repr says all that the code depends on."""

    def emit(self, k: Builder) -> None: ...


@dataclass(frozen=True, eq=False)
class ObjectCode:
    """A compiled routine. No other has its symbol, so any number can be linked together."""

    symbol: str
    content: bytes


def intermediate(source: Source, target: Target) -> str:
    k = Builder(target)
    source.emit(k)
    return k.finish()


def assembly(source: Source, target: Target) -> str:
    return _generate(source, target, "run", _shared_machine(target).emit_assembly)


def compile_object(source: Source, target: Target, symbol: str = "run") -> bytes:
    return _generate(source, target, symbol, _shared_machine(target).emit_object)


def _generate(source: Source, target: Target, symbol: str, output: Callable[[Any], Any]) -> Any:
    machine, text = _shared_machine(target), intermediate(source, target)
    # A context of its own lets LLVM free the module's constants and types afterwards.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.get_function("run").name = symbol
        # Emitters write the loops and vectors that they want, so cells only need to become registers.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        return output(module)


class Library:
    """Routines in memory, linked in one go. They are freed with this object."""

    def __init__(self, codes: Sequence[ObjectCode], target: Target) -> None:
        module = llvm.parse_assembly("")
        module.triple = target.triple
        self._engine = llvm.create_mcjit_compiler(module, _new_machine(target))  # it takes the machine over
        for code in codes:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code.content))
        self._engine.finalize_object()
        self.addresses = [self._engine.get_function_address(code.symbol) for code in codes]


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _new_machine(target: Target) -> Any:
    _initialize()
    # LLVM would leave AArch64's atomics to a library that is not linked, and x86's write prefetch unused.
    features = "-outline-atomics" if target.architecture == "aarch64" else "+prfchw"
    if target.extension:  # without the second feature, LLVM splits VNNI's instruction in two again
        features += f",+{target.extension},+fast-dpwssd"
    return llvm.Target.from_triple(target.triple).create_target_machine(target.cpu, features, opt=2, jit=True)


_shared_machine = cache(_new_machine)
