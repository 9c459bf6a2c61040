"""Decides which clusters merge, whatever holds their distances.

A subclass of `Clusters` does two things: it searches for a cluster's nearest, and it applies
merges. The code here asks for as many of each at once as the method allows.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libcpp.algorithm cimport pop_heap, push_heap, sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from mathops._base.runtime cimport RangeJob, ceil_div, clamp, target
from mathops._simd.cluster_api cimport cluster_loops

from mathops._base import threads as threading_rules

cdef enum:
    SEARCHES_PER_MERGE = 16  # that rounds may take; 3 to 5 are usual
    CLUSTERS_PER_SEARCH = 128  # a round's pass over this many costs about the cheapest search

cdef enum State:
    DROPPED, STALE, CURRENT

cdef double TASK_NANOSECONDS = 20e3  # dwarfs the taking of a task
# Steps follow so closely that the threads are still awake, and repay this share of the usual work.
cdef double AWAKE_SHARE = 0.4
cdef double PASS_NANOSECONDS = 4  # for each cluster in a round's pass

METHODS = "complete", "average", "weighted", "ward", "centroid", "median"  # by Method
cdef object MERGE = np.dtype(
    [("kept", np.intp), ("dropped", np.intp)]
    + [(name, float) for name in ("cost", "size", "other_size", "share", "other_share")],
    align=True,
)
cdef object NEAREST = np.dtype([("cost", float), ("cluster", np.intp)], align=True)

# Minus a cost, when it was found, and minus the cluster: the heap gives the largest first.
ctypedef pair[double, pair[Py_ssize_t, Py_ssize_t]] HeapEntry


cdef class Clusters(Job):
    """The clusters of an agglomeration.

    A cost is any increasing function of the distance. It must have the same bits from either
    end, and a search must find the very nearest, by `offer`, of those that it `may_choose`. Then
    the tree depends on neither the threads nor the way of searching.
    """

    cdef int set_up(self, str method, sizes, int threads) except -1:
        self.method = <Method><int>METHODS.index(method)
        self.has_inversions = self.method == CENTROID or self.method == MEDIAN
        self.loops = cluster_loops(target())
        self.threads = threads
        self.parallel_nanoseconds = threading_rules.NANOSECONDS_PER_THREAD * AWAKE_SHARE
        self.sizes = np.array(sizes, float)
        self.count = len(sizes)
        self.merges = np.empty(self.count - 1, MERGE)
        self.nearest = np.zeros(self.count, NEAREST)
        self.changed_at = np.zeros(self.count, np.intp)
        self.searched_at = np.full(self.count, -1, np.intp)
        self.queries = np.arange(self.count, dtype=np.intp)
        return 0

    cdef void record(self, Py_ssize_t a, Py_ssize_t b, double cost) noexcept nogil:
        cdef Merge* merge = &self.merges[self.merge_count]
        cdef double size = self.sizes[a] + self.sizes[b]
        cdef bint is_even = self.method == WEIGHTED or self.method == MEDIAN
        merge.kept, merge.dropped, merge.cost = min(a, b), max(a, b), cost
        merge.kept_size, merge.dropped_size = self.sizes[merge.kept], self.sizes[merge.dropped]
        merge.kept_share = 0.5 if is_even else merge.kept_size / size
        merge.dropped_share = 0.5 if is_even else merge.dropped_size / size
        self.sizes[merge.kept], self.sizes[merge.dropped] = size, 0
        self.merge_count += 1
        self.changed_at[a] = self.changed_at[b] = self.merge_count

    cdef int spread(self, Step step, Py_ssize_t items, double nanoseconds) except -1 nogil:
        """Take a step for each of some items, of about this cost each."""
        cdef int threads = self.threads_for(items * nanoseconds)
        self.step, self.item_count = step, items
        self.task_items = clamp(items // threads, 1, <Py_ssize_t>(TASK_NANOSECONDS / nanoseconds))
        # `execute` would take the GIL, for each of very many steps.
        self.lead(ceil_div(items, self.task_items), threads)
        if self.should_stop(0):
            with gil:
                self.execute(0, 1)  # raises what stopped it
        return 0

    cdef int threads_for(self, double nanoseconds) noexcept nogil:
        """Give all threads or one, as OpenMP ends and starts threads when a team's size changes."""
        return self.threads if nanoseconds > self.parallel_nanoseconds else 1

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * self.task_items, item
        for item in range(start, min(start + self.task_items, self.item_count)):
            if self.step == SEARCH:
                self.search(item, thread)
            elif self.step == APPLY:
                self.apply(self.first_new + item, thread)
            else:
                self.rebuild(item, thread)

    cdef int search_all(self, Py_ssize_t query_count) except -1 nogil:
        """Set `nearest` for the first clusters in `queries`, which ascend."""
        return self.spread(SEARCH, query_count, self.search_nanoseconds)

    cdef int apply_all(self) except -1 nogil:
        """Apply the new merges, no two of which share a cluster."""
        return self.spread(APPLY, self.merge_count - self.first_new, self.apply_nanoseconds)

    cdef void search(self, Py_ssize_t item, int thread) noexcept nogil:
        pass

    cdef void apply(self, Py_ssize_t index, int thread) noexcept nogil:
        pass

    cdef void rebuild(self, Py_ssize_t item, int thread) noexcept nogil:
        pass

    cdef double height_of(self, double cost) noexcept nogil:
        return cost


cdef int search_queries(Clusters clusters, Py_ssize_t count) except -1 nogil:
    cdef Py_ssize_t k, cluster
    clusters.search_all(count)
    clusters.search_count += count
    for k in range(count):
        cluster = clusters.queries[k]
        clusters.searched_at[cluster] = clusters.merge_count
        if clusters.nearest[cluster].cluster < 0 and not clusters.has_inversions:
            refuse_distances(clusters)
    return 0


cdef int refuse_distances(Clusters clusters) except -1 with gil:
    raise ValueError(
        f"the {METHODS[<int>clusters.method]} distances between clusters are not finite, "
        "because distances between rows are negative or too large. Scale large data down"
    )


cdef int search_one(Clusters clusters, Py_ssize_t cluster) except -1 nogil:
    clusters.queries[0] = cluster
    return search_queries(clusters, 1)


cdef int apply_new_merges(Clusters clusters) except -1 nogil:
    cdef Py_ssize_t index
    clusters.apply_all()
    for index in range(clusters.first_new, clusters.merge_count):
        clusters.units_done.fetch_add(clusters.count - 1 - index)  # the pairs that it retires
    clusters.first_new = clusters.merge_count
    return 0


cdef inline Py_ssize_t clusters_left(Clusters clusters) noexcept nogil:
    return clusters.count - clusters.merge_count


cdef inline bint is_stale(Clusters clusters, Py_ssize_t cluster) noexcept nogil:
    """Tell whether a cluster or its nearest has changed since it was searched."""
    cdef Py_ssize_t other = max(clusters.nearest[cluster].cluster, 0)  # a new one may have none
    return clusters.searched_at[cluster] < max(
        clusters.changed_at[cluster], clusters.changed_at[other]
    )


@cython.final
cdef class ReciprocalOrder(RangeJob):
    """Merges clusters that are each other's nearest.

    That is right where a merge brings nothing closer to a third cluster than the nearer of its
    parts was. All such pairs can then merge in one round. Where rounds find few, as along a
    chain or around a hub, following one chain of neighbours takes three searches a merge.
    """

    cdef Clusters clusters
    cdef vector[Py_ssize_t] alive
    cdef vector[char] is_wanted  # by cluster
    cdef vector[char] states  # by place in `alive`
    cdef vector[Py_ssize_t] firsts  # the lower cluster of each reciprocal pair

    cdef int finish(self) except -1 nogil:
        cdef Py_ssize_t cluster, left, searches, merges, wasted = 0
        cdef bint has_chained = False
        self.is_wanted.resize(self.clusters.count)
        self.states.resize(self.clusters.count)
        for cluster in range(self.clusters.count):
            self.alive.push_back(cluster)
        while clusters_left(self.clusters) > 1:
            left = clusters_left(self.clusters)
            searches = self.search_wanted()
            # A pair is new only if one of the two was searched since the last round.
            if has_chained:
                merges = self.merge_reciprocal(self.alive.data(), self.alive.size())
            else:
                merges = self.merge_reciprocal(&self.clusters.queries[0], searches)
            wasted = max(
                wasted + searches + left // CLUSTERS_PER_SEARCH - SEARCHES_PER_MERGE * merges, 0
            )
            # Ties and rounding can make neighbours go round in a circle, where nothing happens.
            has_chained = wasted > 2 * left or not (searches or merges)
            if has_chained:
                self.follow_chain(max((left - merges) // 2, 1))
                wasted = 0
        return 0

    cdef Py_ssize_t search_wanted(self) except -1 nogil:
        """Search the new clusters, and the stale ones that are another's nearest.

        The rest can wait, while their surroundings go on changing. Return the number searched.
        """
        cdef Py_ssize_t k, cluster, kept = 0, count = 0
        cdef Py_ssize_t* queries = &self.clusters.queries[0]
        self.review()
        for k in range(self.size):
            cluster = self.alive[kept] = self.alive[k]
            kept += self.states[k] != DROPPED
            queries[count] = cluster
            count += self.is_wanted[cluster] & (self.states[k] == STALE)
            self.is_wanted[cluster] = False
        self.alive.resize(kept)
        search_queries(self.clusters, count)
        return count

    cdef Py_ssize_t merge_reciprocal(
        self, const Py_ssize_t* candidates, Py_ssize_t count
    ) except -1 nogil:
        """Merge the pairs that have a cluster among these, the lowest pair first. Count them."""
        cdef Py_ssize_t k, cluster, before = self.clusters.merge_count
        cdef Nearest nearest
        self.firsts.clear()
        for k in range(count):
            if self.is_reciprocal(cluster := candidates[k]):
                self.firsts.push_back(min(cluster, self.clusters.nearest[cluster].cluster))
        sort(self.firsts.begin(), self.firsts.end())
        for cluster in self.firsts:
            if self.clusters.changed_at[cluster] <= before:  # a pair may be listed twice
                nearest = self.clusters.nearest[cluster]
                self.clusters.record(cluster, nearest.cluster, nearest.cost)
        apply_new_merges(self.clusters)
        return self.clusters.merge_count - before

    cdef inline bint is_reciprocal(self, Py_ssize_t cluster) noexcept nogil:
        cdef Py_ssize_t other = self.clusters.nearest[cluster].cluster
        return self.clusters.nearest[other].cluster == cluster and not (
            is_stale(self.clusters, cluster) or is_stale(self.clusters, other)
        )

    cdef void review(self) noexcept nogil:
        """Find the state of each cluster, and mark those that are wanted."""
        cdef int threads = self.clusters.threads_for(self.alive.size() * PASS_NANOSECONDS)
        self.size = self.alive.size()
        self.task_size = ceil_div(self.size, threads)
        self.lead(ceil_div(self.size, self.task_size), threads)

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(start, stop):
            self.states[k] = self.state_of(self.alive[k])

    cdef inline State state_of(self, Py_ssize_t cluster) noexcept nogil:
        if not self.clusters.sizes[cluster]:
            return DROPPED
        if is_stale(self.clusters, cluster):
            if self.clusters.searched_at[cluster] < self.clusters.changed_at[cluster]:
                self.is_wanted[cluster] = True
            return STALE
        self.is_wanted[self.clusters.nearest[cluster].cluster] = True
        return CURRENT

    cdef int follow_chain(self, Py_ssize_t until) except -1 nogil:
        """Merge until this many clusters are left."""
        cdef vector[Nearest] chain  # each cluster, with its cost to the one before
        cdef vector[char] is_chained = vector[char](self.clusters.count)
        cdef Py_ssize_t start = 0
        cdef Nearest last, nearest
        while clusters_left(self.clusters) > until:
            if chain.empty():
                while not self.clusters.sizes[self.alive[start]]:
                    start += 1
                chain.push_back(Nearest(INFINITY, self.alive[start]))
            last = chain.back()
            is_chained[last.cluster] = True
            if is_stale(self.clusters, last.cluster):
                search_one(self.clusters, last.cluster)
            nearest = self.clusters.nearest[last.cluster]
            # An earlier link can be the nearer only by rounding, so that is a tie.
            if nearest.cost < last.cost and not is_chained[nearest.cluster]:
                chain.push_back(nearest)
                continue
            chain.pop_back()
            is_chained[last.cluster] = is_chained[chain.back().cluster] = False
            self.clusters.record(last.cluster, chain.back().cluster, last.cost)
            chain.pop_back()
            apply_new_merges(self.clusters)
        return 0


cdef int merge_closest_first(Clusters clusters) except -1 nogil:
    """Merge the closest pair of all, for methods in which a merge may bring clusters closer.

    A heap holds each cluster's cost to the nearest of those that are no newer. Its lowest entry is
    therefore the closest pair, unless it is stale. An old cluster never points to a growing one,
    or it would have to be searched again each time that one moved away.
    """
    cdef vector[HeapEntry] heap  # Cython's priority_queue would not report a failed allocation
    cdef Py_ssize_t cluster, searched_at
    cdef Nearest nearest
    search_queries(clusters, clusters.count)
    for cluster in range(clusters.count):
        push_nearest(&heap, clusters, cluster)
    while not heap.empty():
        pop_heap(heap.begin(), heap.end())
        searched_at, cluster = heap.back().second.first, -heap.back().second.second
        heap.pop_back()
        if searched_at != clusters.searched_at[cluster] or not clusters.sizes[cluster]:
            continue
        if not is_stale(clusters, cluster):
            nearest = clusters.nearest[cluster]
            clusters.record(cluster, nearest.cluster, nearest.cost)
            apply_new_merges(clusters)
            if clusters_left(clusters) == 1:
                return 0
            cluster = min(cluster, nearest.cluster)
        search_one(clusters, cluster)
        push_nearest(&heap, clusters, cluster)
    return refuse_distances(clusters)


cdef int push_nearest(
    vector[HeapEntry]* heap, Clusters clusters, Py_ssize_t cluster
) except -1 nogil:
    cdef HeapEntry entry
    if clusters.nearest[cluster].cluster >= 0:
        entry.first = -clusters.nearest[cluster].cost
        entry.second.first, entry.second.second = clusters.searched_at[cluster], -cluster
        heap.push_back(entry)
        push_heap(heap.begin(), heap.end())
    return 0


def agglomerate(Clusters clusters, report=None):
    """Merge all clusters. Return a row of either side of each merge, and its height.

    A merge follows those of its sides. Except under centroid and median, it is no lower.
    """
    cdef ReciprocalOrder order = ReciprocalOrder()
    cdef double[::1] heights = np.empty(clusters.count - 1)
    cdef double[::1] reached = np.full(clusters.count, -INFINITY)
    cdef Py_ssize_t index
    cdef Merge* merge
    order.clusters, clusters.report = clusters, report
    clusters.execute(0, 1)  # starts listening for Ctrl-C
    with nogil:
        if not clusters.has_inversions:
            order.finish()
        elif clusters.count > 1:
            merge_closest_first(clusters)
        for index in range(clusters.merge_count):
            merge = &clusters.merges[index]
            heights[index] = clusters.height_of(merge.cost)
            if not clusters.has_inversions:  # rounding must not put a merge below its parts
                heights[index] = max(heights[index], reached[merge.kept], reached[merge.dropped])
                reached[merge.kept] = heights[index]
    merges = clusters.merges.base
    return merges["kept"].copy(), merges["dropped"].copy(), heights.base
