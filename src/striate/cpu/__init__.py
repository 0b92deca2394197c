"""Graph to native program: passes, lowering to steps, schedules, kernels, stages, memory and threads."""

from striate.cpu.executable import Executable
from striate.cpu.runtime.profile import Profile, peak_gflops
from striate.cpu.settings import configure, runnable_targets, thread_count

__all__ = ["Executable", "Profile", "configure", "peak_gflops", "runnable_targets", "thread_count"]
