import pytest


@pytest.fixture
def short_tasks(monkeypatch):
    """Cut a small call as a large one is cut: into a dozen tasks, with tiles and indexes."""
    sizes, search = map(pytest.importorskip, ["mathops.dask._sizes", "mathops.dask._search"])
    monkeypatch.setattr(sizes, "TASK_NANOSECONDS", 1)
    monkeypatch.setattr(sizes, "AMPLE_TASKS", 12)
    monkeypatch.setattr(sizes, "FEWEST_BAND_ROWS", 2)
    monkeypatch.setattr(search, "FEWEST_INDEXED_QUERIES", 0)
