# Cuts a k-d tree into subtrees, as the tasks of a pass that goes from the leaves up.
from libcpp.vector cimport vector

from mathops._pairs.tree.kd_tree cimport Node, Tree


cdef inline bint is_subtree(Node node, Py_ssize_t most_rows) noexcept nogil:
    return node.children <= 0 or node.stop - node.start <= most_rows


cdef inline int cut_tree(
    Tree tree, Py_ssize_t number, Py_ssize_t most_rows, vector[Py_ssize_t]* subtrees,
    vector[Py_ssize_t]* above,
) except -1:
    """List the subtrees' roots, and the nodes above them. Each of those follows its children."""
    cdef Node node = tree.nodes[number]
    if is_subtree(node, most_rows):
        subtrees.push_back(number)
    else:
        cut_tree(tree, node.children, most_rows, subtrees, above)
        cut_tree(tree, node.children + 1, most_rows, subtrees, above)
        above.push_back(number)
    return 0
