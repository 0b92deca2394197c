"""The constants of the element-wise `uniform(key, index)`, which every back end computes alike.

It works on 32-bit words. It starts from h = index * GOLDEN + low(key), and for each (shift, factor) of MIXING
does h = (h ^ (h >> shift)) * factor, with h ^= high(key) after the first round. The top 24 bits of h, over
2**24, are the result.
"""

GOLDEN = 0x9E3779B9
MIXING = ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 0x27D4EB2F))
