"""Draw the radial distribution functions of a warm crystal and of a gas, in a periodic box."""

import matplotlib.pyplot as plt
import numpy as np

from mathops import distance_histogram

SIDE = 40

rng = np.random.default_rng(0)
grid = np.indices((SIDE,) * 3).reshape(3, -1).T
sites = grid[grid.sum(axis=1) % 2 == 0]  # a face-centred cubic lattice
n = len(sites)
samples = {"crystal": rng.normal(sites, 0.06), "gas": rng.uniform(0, SIDE, (n, 3))}

edges = np.linspace(0.5, 5, 181)
expected = n * (n - 1) / 2 * np.diff(4 / 3 * np.pi * edges**3) / SIDE**3

plt.figure(figsize=(7, 3.2), layout="constrained")
for name, atoms in samples.items():
    counts = distance_histogram(atoms, bins=edges, boxsize=SIDE)
    plt.plot((edges[:-1] + edges[1:]) / 2, counts / expected, label=name)
plt.title(f"{n:,} atoms in a periodic box")
plt.xlabel("r")
plt.ylabel("g(r)")
plt.legend()
plt.show()
