"""Clones laid out on a plane, by how alike the verifier finds them."""

from collections.abc import Sequence

import pandas as pd
import torch
from sklearn.manifold import TSNE

from vsmask_core.cloners.base import Cloner
from vsmask_core.study.bench import Bench
from vsmask_core.study.defences import Defence


def embedding_map(bench: Bench, cloner: Cloner, defences: Sequence[Defence]) -> pd.DataFrame:
    """A point for the clone of each clip under each defence. The points cannot be turned back into voices."""
    rows = [{"speaker": c.speaker, "clip": c.id, "method": d.name} for d in defences for c in bench.clips]
    voices = torch.stack([bench.embedding(clone) for d in defences for clone in bench.clones(cloner, d)])
    layout = TSNE(perplexity=min(30, len(rows) / 4), metric="cosine", random_state=bench.seed_for("map"))
    x, y = layout.fit_transform(voices.numpy()).T
    return pd.DataFrame(rows).assign(x=x, y=y)
