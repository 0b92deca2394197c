"""What Python's own library tells on Linux, but not on Windows or macOS, asked of those systems directly."""

import ctypes
import os
import sys
from functools import cache
from pathlib import Path

if sys.platform == "win32":
    from ctypes import wintypes

    _READ_ATTRIBUTES, _SHARE_ALL, _OPEN_EXISTING, _FOLDERS_TOO = 0x80, 7, 3, 0x02000000
    _FILE_BASIC_INFO = 0
    _NO_HANDLE = wintypes.HANDLE(-1).value
    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel32.CreateFileW.restype = wintypes.HANDLE

    class _FileBasicInfo(ctypes.Structure):
        _fields_ = (
            *((time, ctypes.c_int64) for time in ("created", "read", "written", "changed")),
            ("attributes", wintypes.DWORD),
        )

    class _MemoryStatus(ctypes.Structure):
        _fields_ = (
            ("length", wintypes.DWORD),
            ("load", wintypes.DWORD),
            ("physical", ctypes.c_uint64),
            ("other_sizes", ctypes.c_uint64 * 6),
        )

    def change_time(path: Path, status: os.stat_result) -> int:
        """A time that moves whenever the file changes. Python's `st_ctime` is the time of creation here."""
        # Opened for its attributes alone, a file is neither scanned for viruses nor fetched from a cloud.
        opened = _kernel32.CreateFileW(
            str(path), _READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, _FOLDERS_TOO, None
        )
        if opened == _NO_HANDLE:
            raise ctypes.WinError(ctypes.get_last_error())
        handle, times = wintypes.HANDLE(opened), _FileBasicInfo()  # they stay 0 where a disk has none
        _kernel32.GetFileInformationByHandleEx(
            handle, _FILE_BASIC_INFO, ctypes.byref(times), ctypes.sizeof(times)
        )
        _kernel32.CloseHandle(handle)
        return times.changed

    def physical_memory() -> int:
        status = _MemoryStatus(length=ctypes.sizeof(_MemoryStatus))
        if not _kernel32.GlobalMemoryStatusEx(ctypes.byref(status)):
            raise ctypes.WinError(ctypes.get_last_error())
        return status.physical

else:

    def change_time(path: Path, status: os.stat_result) -> int:
        """A time that moves whenever the file changes, and that copying tools do not preserve."""
        return status.st_ctime_ns

    def physical_memory() -> int:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@cache
def efficiency_cores() -> int:
    """A Mac's slow cores. They go by name, since on some chips even the second kind of core is fast."""
    if sys.platform != "darwin":
        return 0
    levels = (f"hw.perflevel{level}" for level in range(_sysctl_number("hw.nperflevels")))
    slow = (level for level in levels if _sysctl(f"{level}.name").startswith(b"Efficiency"))
    return sum(_sysctl_number(f"{level}.logicalcpu") for level in slow)


def _sysctl(name: str) -> bytes:
    """The value, followed by zeros. It is all zeros where macOS does not know the name."""
    value = ctypes.create_string_buffer(64)
    room = ctypes.c_size_t(len(value))
    ctypes.CDLL(None).sysctlbyname(name.encode(), value, ctypes.byref(room), None, ctypes.c_size_t(0))
    return value.raw


def _sysctl_number(name: str) -> int:
    return int.from_bytes(_sysctl(name), sys.byteorder)
