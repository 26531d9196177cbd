"""A k-d tree of the donors' predictions, and the choice of a donor near a taker's."""

from libc.math cimport INFINITY

from .chance cimport N_WEIGHTS, weight_at, weight_number
from .rows cimport BLOCK, __builtin_prefetch

cdef enum:
    N_DONORS = 5
    LEAF = 8
    # A taker looks at the donors within this reach of its leaf's middle, in the tree's order.
    REACH = 12
    AHEAD = 8  # so many takers before they are read, those are fetched

# A mean of k donors under shares s varies by sum(s^2) - 1/k of their variance. To be as uncertain
# as their plain mean is, that must be 1/k. Exponential weights give two thirds of it for k = 5, and
# this power of them gives it all.
cdef double WEIGHT_POWER = 1.35

cdef double[N_WEIGHTS] weights
for number in range(N_WEIGHTS):
    weights[number] = weight_at(number) ** WEIGHT_POWER


# A squared distance, whose low half is a row's number.
cdef union Candidate:
    double square
    uint64_t bits


cdef void build(Tree *tree, double *spare) noexcept nogil:
    """Orders its points. `spare` has room for two of them."""
    tree.n_nodes = 0
    tree.root = split(tree, 0, tree.n_points, spare)


cdef int split(Tree *tree, int first, int count, double *spare) noexcept nogil:
    """Orders these points as a tree, and returns it as a child. Each cut is at the mean of the
    widest axis, which parts a rare level from the rest as a median would not."""
    if count <= LEAF:
        return ~(first + count // 2)
    cdef Node *node = tree.nodes + tree.n_nodes
    cdef Item *points = tree.points + <Py_ssize_t>first * (tree.width + 1)
    cdef int number = tree.n_nodes, below
    # The usual widths are constants, for which the compiler unrolls the loops.
    if tree.width == 1:
        below = partition(points, count, 1, node, spare)
    elif tree.width == 2:
        below = partition(points, count, 2, node, spare)
    else:
        below = partition(points, count, tree.width, node, spare)
    if below == 0 or below == count:
        return ~(first + count // 2)
    tree.n_nodes += 1
    node.children[0] = split(tree, first, below, spare)
    node.children[1] = split(tree, first + below, count - below, spare)
    return number


cdef inline int partition(
    Item *points, int count, int width, Node *node, double *spare
) noexcept nogil:
    """Chooses the node's cut, moves the points below it to the front, and counts those."""
    cdef double *sums = spare
    cdef double *squares = spare + width
    cdef Item *point
    cdef Item *front = points
    cdef double shift, spread, widest = -INFINITY
    cdef float cut = 0
    cdef int axis = 0, j
    cdef Py_ssize_t i
    cdef bint is_below
    for j in range(2 * width):
        spare[j] = 0
    for i in range(count):
        for j in range(width):
            shift = points[i * (width + 1) + j].x - points[j].x
            sums[j] += shift
            squares[j] += shift * shift
    for j in range(width):
        spread = squares[j] - sums[j] * sums[j] / count
        if spread > widest:
            widest, axis, cut = spread, j, points[j].x + sums[j] / count
    node.axis, node.cut = axis, cut
    # Swapping every point takes no branch, which would be mispredicted half of the time.
    for i in range(count):
        point = points + i * (width + 1)
        is_below = point[axis].x < cut
        for j in range(width + 1):
            point[j].row, front[j].row = front[j].row, point[j].row
        front += is_below * (width + 1)
    return (front - points) // (width + 1)


cdef void match(
    const Tree *tree, const Item *points, const double *chances, int count, Bounds within,
    int *donors,
) noexcept nogil:
    """A donor for each of a block of points, by its uniform chance. Each pass over them waits for
    many loads at once."""
    cdef Py_ssize_t size = tree.width + 1, first, i, j
    cdef int[BLOCK] places
    find_leaves(tree, points, count, places)
    for i in range(count):
        first = max(0, places[min(i + AHEAD, count - 1)] - REACH)
        for j in range(first * size, min(first + 2 * REACH, tree.n_points) * size, 16):
            __builtin_prefetch(tree.points + j)
        if size == 2:
            donors[i] = choose(tree, 1, points + i * 2, places[i], chances[i], within, i)
        else:
            donors[i] = choose(tree, size - 1, points + i * size, places[i], chances[i], within, i)


cdef void find_leaves(
    const Tree *tree, const Item *points, int count, int *places
) noexcept nogil:
    """The middle of each point's leaf. They all go down a level at a time."""
    cdef int width = tree.width, n_open = count if tree.root >= 0 else 0, kept, i, k
    cdef int[BLOCK] open_ones
    cdef const Node *node
    for i in range(count):
        places[i], open_ones[i] = tree.root, i
    while n_open:
        kept = 0
        for k in range(n_open):
            open_ones[kept] = i = open_ones[k]
            node = tree.nodes + places[i]
            places[i] = node.children[points[i * (width + 1) + node.axis].x >= node.cut]
            kept += places[i] >= 0
        n_open = kept
    for i in range(count):
        places[i] = ~places[i]


cdef inline int choose(
    const Tree *tree, int width, const Item *point, int middle, double chance, Bounds within,
    int taker,
) noexcept nogil:
    """One of the donors nearest to the point. Its odds are its weight times a Student-t density
    of its distance, which tells only where the regression is close to exact."""
    cdef Py_ssize_t reach = REACH, first = 0, last = 0, i, j
    cdef Candidate[N_DONORS] nearest
    cdef Candidate candidate
    cdef const Item *other
    cdef double[N_DONORS] odds
    cdef double square, total = 0
    cdef int row, at = 0
    for j in range(N_DONORS):
        nearest[j].square = INFINITY
    while nearest[0].square == INFINITY and last - first < tree.n_points:
        first = max(0, min(middle - reach, tree.n_points - 2 * reach))
        last = min(first + 2 * reach, tree.n_points)
        for i in range(first, last):
            other, square = tree.points + i * (width + 1), 0
            row = other[width].row
            if within.values != NULL and not is_within(within, taker, row):
                continue
            for j in range(width):
                square += (<double>other[j].x - point[j].x) ** 2
            candidate.square = square
            candidate.bits = candidate.bits >> 32 << 32 | row
            square = candidate.square
            for j in range(N_DONORS):  # an insertion without a branch
                nearest[j].square, square = (
                    min(nearest[j].square, square), max(nearest[j].square, square)
                )
        reach *= 2
    for j in range(N_DONORS):
        square = (1 + (nearest[j].square - nearest[0].square) / 8) ** 2
        total += weights[weight_number(tree.seed, <int>nearest[j].bits)] / square / square
        odds[j] = total
    for j in range(N_DONORS - 1):
        at += odds[j] < chance * total
    return <int>nearest[at].bits


cdef inline bint is_within(Bounds bounds, int taker, int row) noexcept nogil:
    cdef double value = (<const double *>(bounds.values + row * bounds.stride))[0]
    return bounds.ends[2 * taker] <= value <= bounds.ends[2 * taker + 1]
