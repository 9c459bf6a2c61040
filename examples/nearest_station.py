"""Give each point of the globe to the nearest of 60 random stations."""

import matplotlib.pyplot as plt
import numpy as np

from mathops import NeighborIndex

EARTH_KM = 6371

rng = np.random.default_rng(0)
stations = np.column_stack([np.arcsin(rng.uniform(-1, 1, 60)), rng.uniform(-np.pi, np.pi, 60)])
latitude, longitude = np.radians(np.mgrid[-90:90:361j, -180:180:721j])

index = NeighborIndex(stations, "haversine")
angles, _ = index.kneighbors(np.column_stack([latitude.ravel(), longitude.ravel()]), k=1)

figure, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
kilometres = EARTH_KM * angles.reshape(latitude.shape)
image = axes.imshow(kilometres, origin="lower", extent=(-180, 180, -90, 90), cmap="YlGnBu")
axes.scatter(*np.degrees(stations.T[::-1]), s=8, color="black")
axes.set(xlabel="longitude", ylabel="latitude", title="Distances wrap at the date line and poles")
axes.set(xticks=range(-180, 181, 90), yticks=range(-90, 91, 45))
figure.colorbar(image, label="km to the nearest station")
plt.show()
