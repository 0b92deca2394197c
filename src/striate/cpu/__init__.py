"""Graph to native program. `compiler` runs the phases, and docs/architecture.md defines their words."""

from striate.cpu.executable import Executable
from striate.cpu.runtime.profile import Profile, peak_gflops
from striate.cpu.settings import configure, runnable_targets, thread_count

__all__ = ["Executable", "Profile", "configure", "peak_gflops", "runnable_targets", "thread_count"]
