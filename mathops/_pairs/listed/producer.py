"""The rows in a mask as a producer."""

from mathops._distance.parameters import CallableMetric
from mathops._pairs import costs
from mathops._pairs.consumer import Consumer
from mathops._pairs.producer import Meter, Producer

from .row_scan import offer_rows


class ListedRows(Producer):
    """Visits only the candidates in the mask."""

    def applies(self) -> bool:
        if self.search.where is None or isinstance(self.pairs.metric, CallableMetric):
            return False
        return self.pairs.arithmetic.itemsize <= 8

    def least_cost(self) -> float:
        pairs, share = self.pairs, self.survey.share_in_mask
        count, size = round(share * pairs.count_b), share * pairs.b.nbytes
        scoring = count * (self.brute_pair_cost() + costs.LISTED_PAIR) + costs.LISTED_BYTE * size
        if pairs.b.is_sparse:  # both rows' entries are compared in turn
            scoring += 2 * costs.SPARSE_ENTRY * share * len(pairs.b.data.data)
        selecting = costs.selection(self.need.neighbors, count)
        return costs.READ_BYTE * size + pairs.count_a * (scoring + selecting)

    def run_cost(self) -> float:
        return self.cost

    def run(self, consumer: Consumer, meter: Meter | None = None) -> None:
        offer_rows(consumer, self.survey.share_in_mask, self.search.report)
