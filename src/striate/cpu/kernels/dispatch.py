"""The generated code that runs a program, so that a whole program is one native call.

A program is four tables of int64. Its stages run in order. A stage's tasks may run in any order, on any
thread. A task is a run of calls for one slice of the batch, and a call is a kernel with its operands.

For each stage the leader deals the tasks out, a range to each thread within the stage's width, and announces
it in the one word that idle threads watch. A thread that has finished its range takes from the others, so
the leader waits for tasks to finish, and never for a thread to arrive.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum

from striate.codegen import Builder, Cell, Index, Pointer, Value, system

APART = 16  # words between counters that different threads write: two cache lines
DATA = object.__basicsize__ // 8  # NumPy's C API fixes an array's data pointer right after the object header
# A cursor holds the next task of a range, above that the range's end, and above that the stage's width.
TASK_BITS, WIDTH_BITS = 26, 11

# A native call's frame is the address of the tables' header, the team's, and those of its NumPy arrays.
TABLES, TEAM, ARRAYS = 0, 1, 2
# Those arrays. Fixed addresses count from the anchor, which is the tables' own header.
ANCHOR, ARENA, ARGUMENTS = 0, 1, 2
Header = IntEnum(
    "Header",
    "STAGES STAGE_COUNT TASKS CALLS OPERANDS TICKS CALL_COUNT ADDRESSES ADDRESSES_PER_THREAD",
    start=0,
)
Stage = IntEnum("Stage", "FIRST_TASK LAST_TASK WIDTH", start=0)
Task = IntEnum("Task", "FIRST_CALL LAST_CALL SLICE PART PARTS", start=0)  # runs a part of each call's chunks
Call = IntEnum("Call", "ROUTINE FIRST_OPERAND LAST_OPERAND CHUNKS", start=0)
Operand = IntEnum("Operand", "ARRAY OFFSET PER_SLICE PER_THREAD", start=0)  # in bytes, from an array's data


class Team(IntEnum):
    """The words that a team of threads shares."""

    THREADS = 0
    YIELD = 1  # the address of the system's sched_yield
    SPINS = 2  # after this many, a waiting thread offers its core to others
    FRAME = 3
    LINGER = 4  # spins for which a worker waits for the next call
    LEADER = 5  # for a Guest: the addresses of the two roles, and the number of threads that have arrived
    WORKER = 6
    ARRIVED = 7
    RUNNING = APART
    ANNOUNCED = APART + 1  # the latest stage's width, and above that the number of stages so far
    DONE = 2 * APART
    RANGES = 3 * APART  # a cursor for each thread


@dataclass(frozen=True)
class Leader:
    """run(frame, threads, _): the calling thread's part."""

    def emit(self, k: Builder) -> None:
        frame, threads = k.arguments, k.first
        tables, team = frame.follow(TABLES), frame.follow(TEAM)
        with k.when(threads > 1):
            (team + Team.FRAME).point_to(frame)
            system.release(team + Team.RUNNING, 1)
        # The leader's row of ticks has a last, spare column.
        whole_call = _timed(k, tables, tables[Header.CALL_COUNT] - 1)
        with whole_call, system.denormals_flushed(k), k.loop(0, tables[Header.STAGE_COUNT]) as stage:
            row = tables.follow(Header.STAGES) + stage * len(Stage)
            first, last, width = row[Stage.FIRST_TASK], row[Stage.LAST_TASK], row[Stage.WIDTH]
            count = last - first
            shared = (threads > 1) & (width > 1)
            with k.when(~shared), k.loop(first, last) as task:
                _run_task(k, frame, task, 0)
            with k.when(shared):
                _deal(k, team, width, first, count)
                _take_tasks(k, team, 0, width)
                waited = Cell(k.scalar(0))
                with k.forever() as leave_if:
                    leave_if(system.acquire(team + Team.DONE).equals(count))
                    _wait(k, team, waited)
        with k.when(threads > 1):
            system.release(team + Team.RUNNING, 0)


@dataclass(frozen=True)
class Worker:
    """run(team, thread, _): help with whatever runs, and return once nothing has for a while."""

    def emit(self, k: Builder) -> None:
        team, thread = k.arguments, k.first
        waited, seen = Cell(k.scalar(0)), Cell(k.scalar(0))
        with system.denormals_flushed(k), k.forever() as leave_if:
            announced = system.acquire(team + Team.ANNOUNCED)
            with k.when(~announced.equals(seen.value)):
                seen.value, waited.value = announced, k.scalar(0)
                width = _low_bits(announced, WIDTH_BITS)
                with k.when(thread < width):
                    _take_tasks(k, team, thread, width)
            with k.when(waited.value > team[Team.LINGER]):
                leave_if(system.acquire(team + Team.RUNNING).equals(0))
            _wait(k, team, waited)


@dataclass(frozen=True)
class Guest:
    """run(team, _, _): for each thread of another library's pool. The first to arrive leads."""

    def emit(self, k: Builder) -> None:
        team = k.arguments
        thread = system.add_atomically(team + Team.ARRIVED, 1)
        with k.when(thread.equals(0)):
            system.call(k, team + Team.LEADER, team.follow(Team.FRAME), team[Team.THREADS], 0)
        with k.when(thread > 0):
            system.call(k, team + Team.WORKER, team, thread, 0)


def _low_bits(word: Value, count: int) -> Value:
    return word & (2**count - 1)


def _deal(k: Builder, team: Pointer, width: Value, first: Value, count: Value) -> None:
    """Give each thread its range of a stage's tasks."""

    def start_of(thread: Value) -> Value:
        return first + (count * thread + width - 1) // width

    system.release(team + Team.DONE, 0)
    with k.loop(0, width) as turn:
        thread = width - 1 - turn  # the leader's own range comes last, so none is taken early
        cursor = start_of(thread) | (start_of(thread + 1) << TASK_BITS) | (width << (2 * TASK_BITS))
        system.release(team + Team.RANGES + thread * APART, cursor)
    stages = (team[Team.ANNOUNCED] >> WIDTH_BITS) + 1
    system.release(team + Team.ANNOUNCED, (stages << WIDTH_BITS) | width)


def _wait(k: Builder, team: Pointer, waited: Cell) -> None:
    waited.value += 1
    system.pause(k)
    with k.when(waited.value > team[Team.SPINS]):
        system.call(k, team + Team.YIELD, team, 0, 0)


def _take_tasks(k: Builder, team: Pointer, thread: Index, width: Value) -> None:
    """Run tasks until none is left to claim."""
    with k.loop(0, width) as turn:
        cursor = team + Team.RANGES + (k.scalar(turn) + thread) % width * APART
        finished = Cell(k.scalar(0))
        with k.forever() as leave_if:
            word = system.acquire(cursor)
            task, end = _low_bits(word, TASK_BITS), _low_bits(word >> TASK_BITS, TASK_BITS)
            # A slow thread may come upon the cursor of a later, narrower stage, which has no scratch for it.
            leave_if((task >= end) | ((word >> (2 * TASK_BITS)) <= thread))
            # The frame is read only after a claim: the call cannot end while a claimed task is unfinished.
            with k.when(system.replace_atomically(cursor, word, word + 1)):
                _run_task(k, team.follow(Team.FRAME), task, thread)
                finished.value += 1
        with k.when(finished.value > 0):
            system.add_atomically(team + Team.DONE, finished.value)


def _run_task(k: Builder, frame: Pointer, number: Index, thread: Index) -> None:
    tables = frame.follow(TABLES)
    # A kernel finds its operands in a list of addresses. Each thread has one, in the arena.
    own_list = tables[Header.ADDRESSES] + tables[Header.ADDRESSES_PER_THREAD] * thread
    addresses = frame.follow(ARRAYS + ARENA).follow(DATA) + own_list
    task = tables.follow(Header.TASKS) + number * len(Task)
    with k.loop(task[Task.FIRST_CALL], task[Task.LAST_CALL]) as position:
        call = tables.follow(Header.CALLS) + position * len(Call)
        first = call[Call.FIRST_OPERAND]
        with k.loop(first, call[Call.LAST_OPERAND]) as row:
            operand = tables.follow(Header.OPERANDS) + row * len(Operand)
            data = frame.follow(operand[Operand.ARRAY] + ARRAYS).follow(DATA, "uint8")
            moved = operand[Operand.PER_SLICE] * task[Task.SLICE] + operand[Operand.PER_THREAD] * thread
            (addresses + (row - first)).point_to(data + (operand[Operand.OFFSET] + moved))
        start, stop = (call[Call.CHUNKS] * (task[Task.PART] + end) // task[Task.PARTS] for end in (0, 1))
        with _timed(k, tables, tables[Header.CALL_COUNT] * thread + position):
            system.call(k, call + Call.ROUTINE, addresses, start, stop)


@contextmanager
def _timed(k: Builder, tables: Pointer, counter: Value) -> Iterator[None]:
    """While a profile is being taken, add the ticks spent inside to a counter."""
    profiling, started = tables[Header.TICKS] > 0, Cell(k.scalar(0))
    with k.when(profiling):
        started.value = system.ticks(k)
    yield
    with k.when(profiling):
        tables.follow(Header.TICKS)[counter] += system.ticks(k) - started.value
