# Takes a packet of queries through a tree, nearer nodes first.
#
#     load_packet(&walk.packet, queries, start, count, limit)
#     start_walk(&walk, tree, 0)
#     while next_leaf(&walk, tree):
#         ...  # look at walk.node for walk.lanes, and perhaps lower walk.packet.limits
#
# The walk reaches every leaf that has a point within some lane's limit.
from cython cimport floating
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t, int64_t

from mathops._base.runtime cimport prefetch, target
from mathops._pairs.prefetching cimport prefetch_range
from mathops._pairs.tree.kd_tree cimport MOST_DEPTH, Node, Tree, coordinate
from mathops._simd.targets cimport Real
from mathops._simd.tree_api cimport (
    PACKET_SIZE, Fork, Lanes, Packet, RoughGap, RoughNorm, Space, WalkFunctions, tree_walk_loops,
)


cdef struct Pending:
    int32_t node
    int32_t bounds  # which of the walk's bounds are the node's: twice its depth, plus its side


cdef struct Walk:
    Packet packet
    const WalkFunctions* loops
    Py_ssize_t node  # where the walk stands
    Py_ssize_t depth
    unsigned lanes  # those that are open there
    Py_ssize_t leaf_size  # a node with no more rows than this counts as a leaf
    int64_t forks  # passed so far, as a measure of work
    Py_ssize_t pending_count
    Pending[MOST_DEPTH + 1] pending
    Lanes[2 * (MOST_DEPTH + 1)] bounds


cdef inline const WalkFunctions* walk_loops(Tree tree, RoughNorm norm, RoughGap gap) noexcept nogil:
    return &tree_walk_loops(target()).by[<int>tree.real][<int>norm][<int>gap]


cdef inline void load_packet(
    Packet* packet, Tree queries, Py_ssize_t start, Py_ssize_t count, double limit
) noexcept nogil:
    """Take 1 to PACKET_SIZE regular positions of a tree as the queries."""
    cdef Py_ssize_t c, lane
    cdef Space space = queries.space  # copies, which the stores below cannot change
    cdef Real real = queries.real
    packet.count = count
    for lane in range(PACKET_SIZE):
        packet.limits.of[lane] = limit if lane < count else -1
    for c in range(space.width):
        for lane in range(PACKET_SIZE):  # into the padding, at the end
            packet.coordinates[c].of[lane] = coordinate(&space, real, c, start + lane)


cdef inline Py_ssize_t load_rows(
    Packet* packet, const floating[:, :] rows, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    """Take up to `count` finite rows as the queries, or one that is not. Return their number."""
    cdef Py_ssize_t c, lane, finite = count
    cdef double value
    for c in range(rows.shape[1]):
        for lane in range(PACKET_SIZE):
            packet.coordinates[c].of[lane] = value = rows[start + min(lane, count - 1), c]
            if not isfinite(value):
                finite = min(finite, lane)
    packet.count = max(finite, 1)
    for lane in range(PACKET_SIZE):
        packet.limits.of[lane] = INFINITY if lane < packet.count else -1
    return packet.count


cdef inline void measure_packet(const Packet* packet, Py_ssize_t width, double* box) noexcept nogil:
    cdef Py_ssize_t c, lane
    cdef double low, high
    for c in range(width):
        low = high = packet.coordinates[c].of[0]
        for lane in range(1, packet.count):
            low = min(low, packet.coordinates[c].of[lane])
            high = max(high, packet.coordinates[c].of[lane])
        box[2 * c], box[2 * c + 1] = low, high


cdef inline void start_walk(Walk* walk, Tree tree, Py_ssize_t leaf_size) noexcept nogil:
    cdef Py_ssize_t lane
    walk.loops, walk.leaf_size, walk.forks = walk_loops(tree, tree.norm, tree.gap), leaf_size, 0
    walk.pending[0], walk.pending_count = Pending(0, 0), tree.regular_count > 0
    walk.packet.filter = NULL
    for lane in range(PACKET_SIZE):
        walk.bounds[0].of[lane] = 0


cdef inline bint resume(Walk* walk) noexcept nogil:
    """Go to the last node set aside that is still open, and tell whether there was one."""
    cdef Pending pending
    while walk.pending_count:
        walk.pending_count -= 1
        pending = walk.pending[walk.pending_count]
        walk.lanes = walk.loops.open_lanes(&walk.packet, &walk.bounds[pending.bounds])
        if walk.lanes:
            walk.node, walk.depth = pending.node, pending.bounds >> 1
            return True
    return False


cdef inline void prefetch_children(Tree tree, Py_ssize_t node) noexcept nogil:
    cdef Py_ssize_t first = tree.nodes[node].children
    if first > 0:
        prefetch(&tree.nodes[first])
        prefetch_range(&tree.boxes[first, 0, 0], 2 * tree.boxes.strides[0])


cdef inline bint descend(Walk* walk, Tree tree) noexcept nogil:
    """From an inner node go to its nearer child, and tell whether that is open."""
    cdef int32_t first = tree.nodes[walk.node].children, bounds = 2 * (walk.depth + 1)
    prefetch(&tree.nodes[first])  # or they would be waited for after their boxes
    prefetch(&tree.nodes[first + 1].children)
    if walk.packet.count == 1:  # no other query has brought these into the cache
        prefetch_children(tree, first)
        prefetch_children(tree, first + 1)
    cdef Fork fork = walk.loops.fork(
        &tree.space, &walk.packet, &tree.boxes[first, 0, 0], &walk.bounds[bounds]
    )
    walk.pending[walk.pending_count] = Pending(first + 1 - fork.near, bounds + 1 - fork.near)
    walk.pending_count += fork.far_lanes != 0
    walk.node, walk.lanes = first + fork.near, fork.near_lanes
    walk.depth += 1
    walk.forks += 1
    return walk.lanes != 0


cdef inline bint is_at_leaf(const Walk* walk, Tree tree) noexcept nogil:
    cdef Node node = tree.nodes[walk.node]
    return (node.children <= 0) | (node.stop - node.start <= walk.leaf_size)


cdef inline bint next_leaf(Walk* walk, Tree tree) noexcept nogil:
    while resume(walk):
        while not is_at_leaf(walk, tree):
            if not descend(walk, tree):
                break
        else:
            return True
    return False


cdef inline Node leaf_at(Tree tree, Py_ssize_t position) noexcept nogil:
    cdef Node node = tree.nodes[0]
    while node.children > 0:
        node = tree.nodes[node.children + (position >= tree.nodes[node.children].stop)]
    return node


cdef inline Py_ssize_t packet_at(Tree queries, Py_ssize_t position) noexcept nogil:
    """Count the queries of the packet that starts at a position: the rest of its leaf, if they fit.

    Starting anywhere, ``position += packet_at(queries, position)`` passes through all the rest.
    """
    return min(leaf_at(queries, position).stop - position, <Py_ssize_t>PACKET_SIZE)
