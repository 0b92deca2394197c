"""Samples beside their masks: in folders, as outlines in JSON, or as arrays."""
