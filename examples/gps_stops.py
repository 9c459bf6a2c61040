"""Find where GPS points gather: at one density by DBSCAN, and at any by HDBSCAN."""

import matplotlib.pyplot as plt
import numpy as np

from mathops import dbscan, hdbscan

EARTH_M = 6_371_000

# Three small stops close together, two wide ones, and points along the way.
rng = np.random.default_rng(0)
stops = [(-900, 300, 25), (-720, 420, 25), (-700, 200, 25), (100, -250, 110), (800, 300, 160)]
metres = np.vstack(
    [rng.normal([x, y], spread, (300, 2)) for x, y, spread in stops]
    + [rng.uniform([-1200, -700], [1300, 800], (300, 2))]
)
latitude = np.radians(59.91) + metres[:, 1] / EARTH_M
longitude = np.radians(10.75) + metres[:, 0] / (EARTH_M * np.cos(latitude))
points = np.column_stack([latitude, longitude])

results = {
    "dbscan, 10 points within 25 m": dbscan(
        points, 25 / EARTH_M, min_samples=10, metric="haversine"
    ),
    "hdbscan, clusters of 50 or more": hdbscan(points, min_cluster_size=50, metric="haversine"),
}

figure, panels = plt.subplots(1, 2, figsize=(7, 2.8), sharey=True, layout="constrained")
for axes, (title, found) in zip(panels, results.items(), strict=True):
    colours = [f"C{label % 7}" if label >= 0 else "lightgrey" for label in found.labels]
    axes.scatter(*metres.T, s=3, color=colours)
    axes.set(title=title, xlabel="metres east", aspect="equal")
panels[0].set_ylabel("metres north")
plt.show()
