"""The numbers that the compiler's choices rest on. Changing one changes speed, and rounding at most.

They were fitted on AMD's Zen 5, with AVX-512 and with AVX2. NEON's were not timed: they follow LLVM's models
of Arm's cores, and `benchmarks/neon.py` checks the tiles that they choose. Costs are in cycles of one core.
"""

from dataclasses import dataclass, replace

from striate.codegen import Target

# An x86-64 core. These also serve every target in the rough counts that decide what is worth a thread.
MULTIPLY_ADD = 0.5  # cycles for a vector: two start in each cycle
LOAD = 0.5  # likewise
INSTRUCTION = 0.5  # likewise, for any other arithmetic on a vector
LATENCY = 4  # cycles before a sum can take its next product
FLOAT_BYTES, INT16_BYTES = 4, 2
LINE_BYTES = 64  # in a cache line
LINE_FLOATS = LINE_BYTES // FLOAT_BYTES
PAGE_FLOATS = 4096 // FLOAT_BYTES

# How work is cut for threads. Their real number plays no part, so that results do not depend on it.
CHUNKS = 32  # in a kernel: enough for as many cores
GRAIN = 3_000  # the fewest cycles that are worth handing to another thread
SHORTEST_RUN = 64  # elements; a chunk that took less of a row would hop through memory

# Terms that share a scale. The error of rounding them to int16 grows with the root of their number.
LONGEST_INT16_SUM = 1024
LONGEST_INT16_BAND = 128  # patches, which are the terms of a weight gradient by Winograd's method


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The fitted numbers of one target, by the file that reads them."""

    # The core, for plan/costs.py and schedule/
    multiply_add: float = MULTIPLY_ADD
    load: float = LOAD
    loop_turn: float = INSTRUCTION  # to count and to jump back

    # plan/costs.py: the cycles of a convolution under a plan
    product_overhead: float = 1.1  # a contraction reaches about 90% of the multiply-add limit
    memory_cycles: float = 6  # to pass a vector of activations, or a line of weights, to or from memory
    activation_wait: float = 1 / 2  # the part of that which arithmetic does not hide
    evicted_slice: float = 8  # times that: the passes between convolutions, and other cores, then wait too
    l2_speedup: float = 3  # of weights that stay in the second cache, over those from memory
    steady_overlap: float = 3  # steady weights stream beside the arithmetic: the shorter counts a third
    weight_trips: float = 1.5  # weights that change are packed on every call, and then read
    transposed_weight_trips: float = 2.5  # for an input gradient they are transposed as well
    scatter_products: float = 3  # the products that take as long as a scattered sum's load and store
    dot_load_cycles: float = 1  # for a vector of a dot product's terms, which is used once and seldom in L1
    transform_cycles: float = 1  # to load a vector of a transform and to store it
    points_per_cycle: float = 5  # and one more for this many points along the axes of its patch
    scatter_transform: float = 1.3  # a scattering transform also reads what it adds to
    transform_calls: float = 2_000  # cycles for the further calls that Winograd's method makes
    cached_weight_cycles: float = 0.02  # to broadcast a weight, with samples in the lanes, from the cache
    uncached_weight_cycles: float = 0.6  # and from memory
    lane_sum_cycles: float = 2  # to add up a vector's lanes, when a row of vectors is added up together
    int16_product: float  # the time of a product in int16, over that of one in float32
    rescaling_products: float = 3  # the products that take as long as turning a sum of integers into a float
    rounding_cycles: float = 3.4  # to round a vector to int16
    scale_vectors: float = 0.5  # that take as long to round as the scale of a row takes to find
    rounding_calls: float = 1_000  # cycles for the further calls that rounding makes

    # plan/planner.py: whether a convolution can bear to pass its weights once for each slice
    weights_per_activation: float = 4  # beyond this, weights cost more traffic than the slices save
    gradients_per_activation: float = 2  # half that, as each slice's weight gradient is written and read
    prefetched_weights_per_activation: float = 8  # more, where full tiles hide the weights' traffic
    cached_weights: float = 1 / 4  # of L2: weights this small stay there from slice to slice
    fewest_rows: int = 6  # positions in a slice that fill a register tile

    # plan/strides.py
    unstrided_share: float = 0.72  # of the cycles, at most: the copies of phases cost more than is counted

    # plan/slicing.py
    live_values: int = 8  # about this many of a slice's values share the second cache
    even_slices: int = 16  # keep threads evenly busy
    fewest_slices: int = 8  # for which a convolution may enlarge the slices

    # plan/bands.py: how Winograd's patches and filters are cut up
    panel_filters: int = 64  # that are multiplied, and transformed back, together
    huge_weights: float = 4  # times L2: it is then cheaper to pass the activations again than the weights
    few_patches: int = 128  # fewer do not repay a trip of the weights
    by_panel_band: int = 256  # patches in a band, where a thread holds one panel's weights
    bands_in_l2: int = 3  # a band's points leave the other two thirds of the cache to the weights
    resident_weights: float = 0.6  # of L2: larger weights stream past each band
    least_band: int = 24  # patches: a few register tiles
    least_streaming_band: int = 56  # patches that repay streaming the weights past them
    least_int16_band: int = 40  # patches that repay the rescaling of a weight gradient
    many_patches: int = 256  # with no slices, this many are cut into `most_bands` for threads, fewer into two
    most_bands: int = 8
    patches_per_part: int = 192  # of a weight gradient; each part costs as much as some 20 patches
    most_parts: int = 16

    # lower/convolution.py: cutting a direct weight gradient into parts that are summed afterwards
    part_trips: int = 4  # a part's sums are cleared, written, read and added
    weights_per_chunk: int = 2**15  # larger weights make chunks enough by themselves
    least_part: int = 32 * GRAIN  # vectors of the sliding input

    # lower/products.py: whether to pack the right operand of a contraction
    panel_vectors: int  # the width of a register tile that leaves room for about six rows
    copy_cycles: float = 0.25  # to pack one element
    crowding: float = 0.3  # the time lost when a panel's rows fall on a few sets of the cache
    crowded_pitch: int = 512  # floats from row to row at which all of that is lost
    misalignment: float = 0.02  # the time lost when rows do not start on a vector

    # lower/site.py: the distance from one position's channels to the next's
    alignment_waste: float = 1 / 8  # of the channels: the most that is added so that each starts on a vector
    crowded_channels: int = 256  # at multiples of this, a column of positions falls on few cache sets

    # lower/rows.py
    largest_whole_copy: float = 1  # times L2
    most_banded_weights: int = 4096  # each band packs them again; with more, the products outweigh the copy
    row_band: float = 1 / 4  # of L2
    most_repeated_rows: float = 1 / 4  # of a band, which its neighbour makes too

    # lower/int16.py
    rounded_band: float = 1 / 8  # of L2, for the rounded rows that are multiplied together

    # lower/winograd/patches.py
    rounded_patch_channels: int = 64  # with fewer, a lone patch's scales take too long to store

    # schedule/contraction.py
    gather_cycles: float = 1 / 4  # for each lane that is loaded by itself
    dot_cycles: float = 3  # to add up the lanes of one result of a dot product
    load_stall: float = 0.15  # cycles that a load takes from the multiply-adds beside it
    vector_load_stall: float = 0.2  # more for a vector, which takes a whole line where scalars share one
    edge_penalty: float = 0.015  # breaks near ties against edge tiles, which cost code
    distance_penalty: float = 0.001  # and against tiles that lie apart, for each doubling of the distance
    followed_pages: int = 8  # that a tile may read side by side, and the hardware still prefetch them
    page_penalty: float = 0.005  # for each further one
    dot_overhead: float = 1.05  # breaks near ties against dot products, whose weights are not prefetched
    block_share: float = 1 / 2  # of L2, for one block's three operands
    resident_operand: float = 1 / 4  # of L2: an operand this small stays there while the other passes
    shortest_sum: int = 16  # terms; a shorter block would spend its time storing and reloading its sums
    miss_cycles: float = 12  # for a line that no chunk finds in the cache
    streamed_weights: float = 1 / 8  # of L2: larger packed weights are prefetched
    longest_lead: float = 1 / 4  # of L2: how far ahead
    # Registers that a tile must leave free, found by reading the assembly for spills:
    product_registers: int = 0  # for the product, where there is no fused multiply-add
    pair_product_registers: int = 0  # likewise for products of pairs, where there is no VNNI
    mask_registers: int = 0  # for the mask of a partial vector, where masks have no registers of their own
    early_load_registers: int = 0  # for left vectors that LLVM loads ahead of their use
    paired_load_registers: int = 0  # where one instruction loads two neighbours, each into a register

    # lower/attention.py
    query_vectors: int = 4  # are taken at a time, or a multiple: as wide as the widest register tile
    scores_share: float = 1 / 8  # of L2, which their gradient and the keys and values also need
    causal_lengths: int = 4  # of the keys visited; more would skip more of the future, but each needs kernels

    # schedule/streaming.py
    unrolled_instructions: int = 160
    lone_lane_sum_cycles: float = 8  # to add up the lanes of a single vector
    parallel_sums: int = LATENCY  # vectors that are summed side by side, so that no addition waits
    parallel_instructions: int = 100  # for all of those vectors: a longer formula hides the wait by itself
    rounded_rows: int = 8  # whose lanes are added up together
    rounded_run: float = 1 / 2  # of L1: what is read for its scales is still there to be rounded
    formula_registers: int = 4  # left free for a formula's intermediate values


# With AVX-512 but no VNNI, a product of pairs and its addition take as long as two fused ones of floats.
_AVX512 = Tuning(panel_vectors=4, early_load_registers=2, int16_product=1, pair_product_registers=2)
_AVX2 = Tuning(
    panel_vectors=2, mask_registers=1, int16_product=0.6, rounding_cycles=2.3, pair_product_registers=2
)
# The cores of Apple, of Qualcomm's laptops and of Arm's Neoverse V and Cortex-X lines.
_NEON = Tuning(
    multiply_add=1 / 4,  # so a tile needs 16 sums to hide their latency
    load=1 / 3,
    loop_turn=1 / 4,
    transform_cycles=1 / 2,  # with four units for arithmetic, a transform too takes half the cycles
    points_per_cycle=10,
    panel_vectors=4,
    activation_wait=1 / 8,  # a vector is a quarter of a cache line
    vector_load_stall=0.05,  # likewise
    int16_product=2,  # no instruction multiplies pairs, and integer products start at half the rate or less
    pair_product_registers=4,
    paired_load_registers=2,
)
TUNINGS = {
    "avx512vnni": replace(_AVX512, int16_product=0.5, pair_product_registers=0),
    "avx512": _AVX512,
    "avx2vnni": replace(_AVX2, int16_product=0.5, pair_product_registers=0),
    "avx2": _AVX2,
    "sse": Tuning(panel_vectors=2, product_registers=1, int16_product=0.5, pair_product_registers=1),
    "neon": _NEON,
}


def tuning_of(target: Target) -> Tuning:
    return TUNINGS[target.name]
