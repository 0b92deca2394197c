"""Stages to a native call: the arena, the tables that generated code walks, and the threads."""
