"""Choices that concern the whole graph: rewrites, slices of the batch, and how each convolution runs."""
