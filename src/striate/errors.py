"""The mistakes that Striate reports. The command prints these without a traceback."""


class StriateError(ValueError):
    """Bad input, with a message that names the cause."""


class ShapeError(StriateError):
    """Shapes or options that do not fit together."""


class TraceError(StriateError, TypeError):
    """A traced value used where it cannot be."""
