"""The phases, from a graph to the images of its two programs."""

from striate.codegen import Target
from striate.cpu.ir.steps import Step
from striate.cpu.ir.views import Reserved
from striate.cpu.lower.lowering import lower, lower_in_two
from striate.cpu.plan.plans import Methods
from striate.cpu.plan.rewrites import simplify
from striate.cpu.runtime.image import Image, PassImages
from striate.cpu.runtime.memory import Region
from striate.cpu.runtime.tables import make_image
from striate.cpu.schedule.in_place import write_in_place
from striate.cpu.settings import Settings
from striate.graph import Graph


def compile_images(graph: Graph, settings: Settings, precision: str) -> tuple[Image, Image]:
    """The program of the steady steps, and that of the others."""
    methods = Methods(settings.winograd, settings.int16 if precision == "int16" else "never")
    steady, others = steps_of(simplify(graph), settings.machine, methods, in_place=not settings.guard)
    return make_image(steady, settings), make_image(others, settings)


def compile_passes(graph: Graph, settings: Settings, early: int) -> PassImages:
    """The program of the first `early` outputs, and that of the others. `settings.int16` always applies."""
    methods = Methods(settings.winograd, settings.int16)
    (steps, copies), (late_steps, late_copies) = lower_in_two(
        simplify(graph), early, settings.machine, methods
    )
    written_early = {buffer for step in steps for buffer in step.written if not buffer.private}
    late_calls = (call for step in (*late_steps, *late_copies) for call in step.calls)
    touched_late = dict.fromkeys(view.buffer for call in late_calls for view in call.operands)
    read_late = {buffer.home for buffer in touched_late if isinstance(buffer.home, int)}

    # What is kept gets a home first, so it is never computed in an output, which the host may overwrite.
    kept = [buffer for buffer in touched_late if buffer in written_early]
    for number, buffer in enumerate(kept, len(graph.inputs) + len(graph.outputs)):
        buffer.home = number
    block = Region.holding(kept)
    forward = make_image(write_in_place(steps, copies), settings)
    backward = make_image(write_in_place(late_steps, late_copies), settings, donated=kept)
    return PassImages(forward, backward, list(block.offsets.values()), block.size, read_late)


def steps_of(
    graph: Graph, target: Target, methods: Methods, *, in_place: bool
) -> tuple[list[Step], list[Step]]:
    """A simplified graph's steady steps, and its others.

    What the first hand to the second gets memory outside the arena, where it lasts from call to call.
    """
    steps, copies = lower(graph, target, methods)
    steps = write_in_place(steps, copies) if in_place else steps + copies
    steady = [step for step in steps if step.steady]
    others = [step for step in steps if not step.steady]
    prepared = {buffer for step in steady for buffer in step.written if not buffer.private}
    for buffer in prepared.intersection(buffer for step in others for buffer in step.touched):
        buffer.home = Reserved(buffer.size, buffer.dtype)
    return steady, others
