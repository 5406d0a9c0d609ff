"""The compiled kernels. Each takes one NamedTuple of addresses, strides and counts."""
