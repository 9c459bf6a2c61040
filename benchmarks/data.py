"""Seeded data for the asv suite and the comparison. All is synthetic or ships with scikit-learn."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

FINGERPRINT_BITS = 2048


def normal(shape: int | tuple[int, ...], dtype: str = "float64") -> NDArray[Any]:
    return np.random.default_rng(0).standard_normal(shape).astype(dtype, copy=False)


def uniform(count: int, width: int = 3) -> NDArray[Any]:
    return np.random.default_rng(0).random((count, width))


def by_rank(rng: np.random.Generator, choices: int, shape: Any, power: float = 1) -> NDArray[Any]:
    """Draw numbers below `choices`, with frequencies that fall as a power of their rank."""
    weights = np.arange(1, choices + 1) ** -float(power)
    return rng.choice(choices, shape, p=weights / weights.sum())


def clumps(count: int) -> NDArray[Any]:
    """Make points as galaxies lie: in groups, which themselves lie in clusters of unequal mass."""
    rng = np.random.default_rng(0)
    points = rng.random((100, 3))
    for members, radius in (3000, 0.02), (count, 0.002):
        parents = points[by_rank(rng, len(points), members, 0.7)]
        points = rng.laplace(parents, radius)
    return points


def places(count: int) -> NDArray[Any]:
    """Make latitudes and longitudes in radians, crowded as towns are."""
    x, y, z = (clumps(count) - 0.5).T
    return np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])


def atoms(count: int) -> tuple[NDArray[Any], float]:
    """Make points in a periodic cube, 0.8 to the unit of volume. Return them and its side."""
    side = (count / 0.8) ** (1 / 3)
    return side * uniform(count), side


def cells(count: int, width: int, dtype: str = "float32") -> tuple[NDArray[Any], NDArray[Any]]:
    """Make rows like single-cell PCA scores, and their types.

    Each of 30 types lies a step from an earlier one. Its cells differ by the strengths of 10
    programmes of their own, and by unit noise in every column. Later columns carry less signal.
    """
    rng = np.random.default_rng(0)
    type_count, programme_count = 30, 10
    signal = 1 / np.sqrt(np.arange(1, width + 1))
    centres = rng.normal(0, 6 * signal, (type_count, width))
    types = by_rank(rng, type_count, count, 0.5)
    rows = rng.standard_normal((count, width), dtype)
    for kind in range(type_count):
        centres[kind] += centres[rng.integers(kind)] if kind else 0
        programmes = rng.normal(0, signal, (programme_count, width))
        is_member = types == kind
        strengths = rng.standard_normal((is_member.sum(), programme_count))
        rows[is_member] += centres[kind] + strengths @ programmes
    return rows, types


def patches(count: int) -> NDArray[Any]:
    """Cut 8 x 8 colour patches from scikit-learn's photograph of a temple."""
    from sklearn.datasets import load_sample_image
    from sklearn.feature_extraction.image import extract_patches_2d

    photograph = load_sample_image("china.jpg").astype(np.float32) / 255
    squares = extract_patches_2d(photograph, (8, 8), max_patches=count, random_state=0)
    return squares.reshape(count, -1)


def embeddings(count: int, width: int = 384) -> NDArray[Any]:
    """Make unit rows that fill every column: each has two of 3,000 topics, and as much noise."""
    rng = np.random.default_rng(0)
    topics = rng.standard_normal((3000, width), np.float32)
    rows = rng.standard_normal((count, width), np.float32)
    for _ in range(2):
        rows += np.float32(0.7) * topics[by_rank(rng, len(topics), count, 0.5)]
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows


def names(count: int) -> list[str]:
    """Make names of three or four syllables. One in ten is another name less one letter."""
    rng = np.random.default_rng(0)
    letters = ["nrstlmkdbgphvczfjwx", "aeiouy", "nrstlmkdbgphvczfjwx"]
    drawn = [np.array(list(kind))[by_rank(rng, len(kind), 3000, 0.6)] for kind in letters]
    syllables = ["".join(three)[: rng.integers(2, 4)] for three in zip(*drawn, strict=True)]
    spellings = np.array(syllables)[by_rank(rng, len(syllables), (count, 4), 0.5)].tolist()
    made = ["".join(parts[: 3 + row % 2]) for row, parts in enumerate(spellings)]
    for row in range(0, count, 10):
        original = made[rng.integers(count)]
        dropped = rng.integers(len(original))
        made[row] = original[:dropped] + original[dropped + 1 :]
    return made


def name_trigrams(count: int) -> Any:
    """Make the float32 TF-IDF matrix of the character trigrams of `names`."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
    return scipy.sparse.csr_matrix(vectorizer.fit_transform(names(count)).sorted_indices())


def documents(count: int, vocabulary: int, length: int) -> Any:
    """Make word counts, in which a word's frequency is inverse to its rank."""
    words = vocabulary ** np.random.default_rng(0).random(count * length)
    coords = np.arange(count).repeat(length), words.astype(np.int64)
    return scipy.sparse.csr_array((np.ones(count * length), coords), (count, vocabulary))


def fingerprints(count: int) -> NDArray[np.uint8]:
    """Make packed rows of about 45 set bits: each joins a scaffold and two side groups."""
    rng = np.random.default_rng(0)
    positions = rng.permutation(FINGERPRINT_BITS)

    def fragments(kinds: int, set_bits: int) -> NDArray[np.uint8]:
        bits = np.zeros((kinds, FINGERPRINT_BITS), bool)
        chosen = positions[by_rank(rng, FINGERPRINT_BITS, (kinds, set_bits), 0.9)]
        np.put_along_axis(bits, chosen, True, axis=1)
        return np.packbits(bits, axis=1)[rng.integers(kinds, size=count)]

    return fragments(count // 12 + 1, 40) | fragments(500, 7) | fragments(500, 7)


def sparse_rows(count: int, width: int, per_row: int, dtype: str = "float64") -> Any:
    """Make rows with one entry in each of `per_row` equal ranges of the columns."""
    rng, span = np.random.default_rng(0), width // per_row
    columns = rng.integers(span, size=(count, per_row)) + span * np.arange(per_row)
    indices, indptr = columns.ravel(), per_row * np.arange(count + 1)
    parts = rng.standard_normal(columns.size, dtype), np.int32(indices), np.int32(indptr)
    return scipy.sparse.csr_array(parts, (count, width))


def customers(count: int) -> Any:
    """Make a pandas frame with 10 columns of amounts and 10 of categories."""
    import pandas

    rng = np.random.default_rng(0)
    amounts = {f"amount {i}": rng.gamma(2, 10, count) for i in range(10)}
    answers = {f"answer {i}": pandas.Categorical(by_rank(rng, 2 + i, count)) for i in range(10)}
    return pandas.DataFrame(amounts | answers)


def survival(count: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Make a risk score, the time to an event or to the end of the study, and which came first."""
    rng = np.random.default_rng(0)
    risk, follow_up = rng.standard_normal(count), rng.uniform(0, 3000, count)
    onset = rng.exponential(1000 * np.exp(-risk))
    return risk, np.minimum(onset, follow_up), onset <= follow_up
