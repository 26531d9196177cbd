from libc.stdint cimport uint64_t


cdef union Item:
    float x
    int row


cdef struct Node:
    float cut
    int axis
    int children[2]  # a node's number, or ~position for the middle of a leaf


cdef struct Tree:
    Item *points  # (n_points, width + 1): a donor's predictions, and then its row's number
    Node *nodes  # with room for one for each point
    int n_points, width, n_nodes, root
    uint64_t seed  # of the rows' weights


cdef struct Bounds:
    const char *values  # of the donors' rows, or NULL for no bounds
    Py_ssize_t stride
    const double *ends  # two for each taker


cdef void build(Tree *tree, double *spare) noexcept nogil
cdef void match(
    const Tree *tree, const Item *points, const double *chances, int count, Bounds within,
    int *donors,
) noexcept nogil
