"""From a routine's description to LLVM's IR, to assembly, and from objects to functions in memory."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import llvmlite.binding as llvm

from striate.codegen.builder import Builder
from striate.codegen.target import Target
from striate.errors import StriateError
from striate.forks import wait_at_fork

compiling = threading.Lock()  # held while `parallel` has threads inside LLVM, where they hold no other
wait_at_fork(compiling)
wait_at_fork(llvm.ffi.lib._lock._lock)  # llvmlite holds it during each call into LLVM

_FEATURES = {
    "x86_64": "+prfchw",  # or LLVM leaves the prefetch for writing unused
    # LLVM would leave atomics to a library, and use the register that macOS and Windows keep for themselves.
    "aarch64": "-outline-atomics,+reserve-x18",
}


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
    context, module = parsed(source, target, "run")
    with context, module:
        return _shared_machine(target).emit_assembly(module)


def parsed(source: Source, target: Target, symbol: str) -> tuple[Any, Any]:
    """A routine's module, ready for instruction selection, and before it the context that it lives in.

    With a context of its own, it can go to another thread, and LLVM can free its constants and types.
    """
    machine, text = _shared_machine(target), intermediate(source, target)
    context = llvm.create_context()
    module = llvm.parse_assembly(text, context)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.get_function("run").name = symbol
    # Emitters write the loops and vectors that they want, so cells only need to become registers.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return context, module


class Library:
    """Routines in memory, linked in one go. They are freed with this object."""

    def __init__(self, codes: Sequence[ObjectCode], target: Target) -> None:
        _require_executable_memory()
        module = llvm.parse_assembly("")
        module.triple = target.triple
        self._engine = llvm.create_mcjit_compiler(module, new_machine(target))  # it takes the machine over
        for code in codes:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code.content))
        self._engine.finalize_object()
        self.addresses = [self._engine.get_function_address(code.symbol) for code in codes]
        if not all(self.addresses):  # a call to address 0 would end the process
            missing = codes[self.addresses.index(0)].symbol
            raise RuntimeError(f"the symbol {missing} is not in its object file")


@cache
def _require_executable_memory() -> None:
    try:
        llvm.check_jit_execution()
    except OSError as error:
        raise StriateError(
            "this system does not let Python run the code that Striate generates; "
            "a security policy, such as SELinux's, may forbid executable memory"
        ) from error


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def new_machine(target: Target) -> Any:
    _initialize()
    features = _FEATURES[target.architecture]
    if target.extension:  # without the second feature, LLVM splits VNNI's instruction in two again
        features += f",+{target.extension},+fast-dpwssd"
    # The large model lets code and constants lie anywhere in memory.
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, features, opt=2, codemodel="large", jit=True
    )


_shared_machine = cache(new_machine)
