"""How often a sample's bound is wrong, against authors who retry, and what samples cost a signer.

The simulated signer rejects exactly the faulty images. The author knows which those are.
"""

import argparse
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from scipy.stats import binomtest, hypergeom

from benchmarks.timing import print_table
from sgh_build.gates.bound import DrawProgress, faulty_allowed, most_faulty, sample_sizes

RETRIES = 4


@dataclass
class Pool:
    """The images of one draw, in the drawn order."""

    number: int
    faulty: np.ndarray
    answered: np.ndarray
    removed: np.ndarray

    def progress(self, least):
        verdicts = np.array(["unanswered", "approved", "rejected"], object)[self.answered * (1 + self.faulty)]
        return DrawProgress(self.number, least, verdicts.tolist(), self.remains.tolist())

    @property
    def remains(self):
        return ~self.removed & ~(self.answered & self.faulty)


class Review:
    """One gate's draws, judged by the product's own functions."""

    def __init__(self, rng, sample, share):
        self.rng, self.sample, self.share, self.pools = rng, sample, share, []

    def draw(self, images, faulty):
        nobody = np.zeros(images, bool)
        order = self.rng.permutation(images) < faulty
        self.pools.append(Pool(len(self.pools) + 1, order, nobody, nobody.copy()))
        return self.pools[-1]

    def sitting(self):
        """Answer all that is asked. Return the bound that is signed, or None after a rejection."""
        draws = [pool.progress(self.sample) for pool in self.pools]
        before = self.images
        sizes = sample_sizes(draws, self.share, before)
        for pool, size in zip(self.pools, sizes, strict=True):
            pool.answered[:size] |= ~pool.removed[:size]
        if self.images < before:
            return None
        bound = sum(draw.bound(size) for draw, size in zip(draws, sizes, strict=True))
        assert bound <= faulty_allowed(self.share, before)
        return bound

    def sign(self):
        """Remove what is rejected and extend until the gate is signed. Return whether its bound is wrong."""
        while (bound := self.sitting()) is None:
            pass
        return self.is_wrong(bound)

    def is_wrong(self, bound):
        return bound < sum(int((pool.faulty & pool.remains).sum()) for pool in self.pools)

    @property
    def images(self):
        return sum(int(pool.remains.sum()) for pool in self.pools)


def gives_up(review, images, faulty):
    review.draw(images, faulty)
    bound = review.sitting()
    return bound is not None and review.is_wrong(bound)


def extends(review, images, faulty):
    review.draw(images, faulty)
    return review.sign()


def hides(review, images, faulty):
    """Removes the faulty images of the sample before the signer sees them."""
    pool = review.draw(images, faulty)
    pool.removed[: review.sample] = pool.faulty[: review.sample]
    return review.sign()


def redraws(review, images, faulty):
    """Abandons each draw that shows a fault, and passes the same images off as new ones."""
    for _ in range(RETRIES):
        pool = review.draw(images, faulty)
        if (bound := review.sitting()) is not None:
            return review.is_wrong(bound)
        pool.removed[:] = True
    return extends(review, images, faulty)


def adds(review, images, faulty):
    """Signs, adds as many again, and signs once more. A wrong bound at either time counts."""
    return any([extends(review, images, faulty), extends(review, images, faulty)])


AUTHORS = {
    "gives up at a fault": gives_up,
    "removes the rejected, and extends": extends,
    "removes drawn faults before they are seen": hides,
    f"draws up to {RETRIES + 1} times": redraws,
    "signs, doubles the set, signs again": adds,
}


def wrong_bounds(author, *, images, faulty, sample, share, trials, seed=0):
    """Count the trials in which a gate was signed with more faulty images than its bound."""
    rng = np.random.default_rng(seed)
    return sum(author(Review(rng, sample, Decimal(share)), images, faulty) for _ in range(trials))


def rate(wrong, trials):
    low, high = binomtest(wrong, trials).proportion_ci()
    return f"{wrong / trials:.1%} ({low:.1%} to {high:.1%})"


def needed(images, faults, draw):
    verdicts = ["rejected"] * faults + ["unanswered"] * (images - faults)
    progress = DrawProgress(draw, 299, verdicts, [verdict != "rejected" for verdict in verdicts])
    return sample_sizes([progress], Decimal("0.01"), images - faults)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials, images = parser.parse_args().trials, 1000
    # The worst set holds one more faulty image than a clean sample allows.
    worst = most_faulty(images, 299, 0, 1) + 1
    counts, terms = (worst, 15), {"images": images, "sample": 299, "share": "0.01", "trials": trials}
    rows = [
        [name, *(rate(wrong_bounds(author, faulty=faulty, seed=seed, **terms), trials) for faulty in counts)]
        for seed, (name, author) in enumerate(AUTHORS.items())
    ]
    clean = [hypergeom.pmf(0, images, faulty, 299) for faulty in counts]
    rows.append(["*exact chance of a clean first sample*", *(f"{chance:.1%}" for chance in clean)])
    rows.append(
        ["*five draws, if each were judged alone*", *(f"{1 - (1 - each) ** 5:.1%}" for each in clean)]
    )
    print_table(["author", *(f"{faulty} of {images:,} faulty" for faulty in counts)], rows)
    cases = [(0, 1), (1, 1), (2, 1), (5, 1), (0, 2)]
    print_table(
        ["finals", "no fault", "1 fault", "2 faults", "5 faults", "second draw, no fault"],
        [[f"{size:,}", *(f"{needed(size, *case):,}" for case in cases)] for size in (1000, 5000, 20_000)],
    )


if __name__ == "__main__":
    main()
