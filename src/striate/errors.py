"""The mistakes that Striate reports. The command prints these without a traceback."""


class StriateError(ValueError):
    """Bad data, a damaged file or a wrong option. The message names the cause.

    Every error that Striate raises on purpose is one of these. It is also a `ValueError`.
    """


class ShapeError(StriateError):
    """Shapes that do not fit together, such as a window that is larger than its input."""


class TraceError(StriateError, TypeError):
    """Code in a compiled function or a layer that cannot be traced, such as an `if` on a traced value.

    A traced value stands for an array whose numbers are not known until the compiled function runs.
    """
