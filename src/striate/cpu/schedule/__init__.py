"""The order of the work: loops, register tiles and cache blocks within a kernel, and stages of steps."""
