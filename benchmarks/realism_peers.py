"""prdc's and torch-fidelity's figures for two sets of vectors."""

import contextlib
import importlib
import importlib.util
import io
import sys
from unittest.mock import MagicMock

from sgh_build.instruments import NEIGHBOURS


def by_prdc(own, real):
    from prdc import compute_prdc

    with contextlib.redirect_stdout(io.StringIO()):
        return compute_prdc(real, own, NEIGHBOURS)


def fidelity_modules():
    """torch-fidelity's modules for each metric, without its feature extractors, which need torchvision."""
    if "torch_fidelity" not in sys.modules:
        sys.modules["torch_fidelity"] = importlib.util.module_from_spec(
            importlib.util.find_spec("torch_fidelity")
        )
        sys.modules["torch_fidelity.utils"] = MagicMock()
    return [importlib.import_module(f"torch_fidelity.metric_{name}") for name in ("fid", "kid", "prc")]


def by_torch_fidelity(own, real, **settings):
    """Its kernel distance is a mean over random subsets, which `settings` may make one of the whole."""
    import torch

    fid, kid, prc = fidelity_modules()
    own, real = torch.from_numpy(own), torch.from_numpy(real)
    statistics = map(fid.fid_features_to_statistics, (own, real))
    shares = prc.prc_features_to_metric(own, real, prc_neighborhood=NEIGHBOURS, verbose=False)
    return {
        "kernel_distance": kid.kid_features_to_metric(own, real, verbose=False, **settings)[
            kid.KEY_METRIC_KID_MEAN
        ],
        "frechet_distance": fid.fid_statistics_to_metric(*statistics, verbose=False)[fid.KEY_METRIC_FID],
        "precision": shares["precision"],
        "recall": shares["recall"],
    }
