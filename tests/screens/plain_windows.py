"""The window search in its plain form: every window against every place. The fast one must agree with it."""

import cv2
import numpy as np
from scipy.signal import fftconvolve


def grey(rgb):
    return cv2.cvtColor(np.ascontiguousarray(rgb), cv2.COLOR_RGB2GRAY).astype(np.float64)


def correlations(window, reference):
    """The normalised cross-correlation at every place. A constant place scores 0."""
    centred = window - window.mean()
    ones = np.ones_like(window)
    sums, squares = (np.rint(fftconvolve(image, ones, "valid")) for image in (reference, reference**2))
    norms = np.sqrt(squares - sums**2 / window.size) * np.linalg.norm(centred)
    products = fftconvolve(reference, centred[::-1, ::-1], "valid")
    return np.divide(products, norms, out=np.zeros_like(norms), where=norms > 1e-3)


def best_scores(subject, reference, size, stride):
    """The highest correlation of each window that is not flat, by the window's x and y."""
    subject, reference = grey(subject), grey(reference)
    if min(reference.shape) < size:
        return {}
    windows = {
        (x, y): subject[y : y + size, x : x + size]
        for y in range(0, subject.shape[0] - size + 1, stride)
        for x in range(0, subject.shape[1] - size + 1, stride)
    }
    return {place: correlations(w, reference).max() for place, w in windows.items() if w.std() >= 2}
