from mathops._base.progress import Report
from mathops._pairs.consumer import Consumer

def offer_rows(consumer: Consumer, share: float, report: Report) -> None: ...
