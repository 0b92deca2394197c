"""PyTorch's networks on Striate's kernels. Only this package imports PyTorch.

`capture` runs PyTorch code on tensors that have no values, and notes its ATen operators in an FX graph.
`mutation` makes that graph pure. `translation` applies the rule that `operators` has for each node.
"""
