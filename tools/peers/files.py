"""FlowIO and anndata, as oracles of the readers and writers. Numbers go back as exact hex."""

from typing import Any

import numpy as np
from jobs import Job, matrix


def exact(values: Any) -> list[str]:
    return [value.hex() for value in np.asarray(values, dtype=np.float64).flatten().tolist()]


def read_fcs(job: Job) -> Job:
    """Scaled values, event after event. `lenient` trusts the HEADER where offsets disagree."""
    import flowio

    lenient = job.get("lenient", False)
    options = {"ignore_offset_error": True, "use_header_offsets": True, "nextdata_offset": 0}
    found = flowio.FlowData(job["path"], **(options if lenient else {}))
    names = {"channels": found.pnn_labels, "antigens": found.pns_labels, "text": found.text}
    return names | {"values": exact(found.as_array()[: job.get("events")])}


def read_h5ad(job: Job) -> Job:
    import anndata
    import pandas as pd
    from scipy import sparse

    found: Any = anndata.read_h5ad(job["path"])
    layer = job.get("layer", "X")
    values = found.X if layer == "X" else found.raw.X if layer == "raw" else found.layers[layer]
    obs = found.obs.astype(object)
    return {
        "values": exact(values.toarray() if sparse.issparse(values) else values),
        "cells": found.obs_names.tolist(),
        "genes": (found.raw if layer == "raw" else found).var_names.tolist(),
        "types": {name: str(dtype) for name, dtype in found.obs.dtypes.items()},
        "obs": {name: [None if pd.isna(x) else x for x in obs[name]] for name in obs},
    }


def write_h5ad(job: Job) -> Job:
    """The matrix `x`, cells by genes, in many storages, with every kind of column."""
    import anndata
    import h5py
    import pandas as pd
    from scipy import sparse

    x = matrix(job, "x")
    count = len(x)
    shuffled = sparse.csr_matrix(x)
    for row in range(count):
        own = slice(*shuffled.indptr[row : row + 2])
        shuffled.indices[own] = shuffled.indices[own][::-1].copy()
        shuffled.data[own] = shuffled.data[own][::-1].copy()
    layers = {
        "csc": sparse.csc_matrix(x),
        "unsorted": shuffled,
        "dense": np.ascontiguousarray(x),
        "bytes": x.astype(np.uint8),
        "half": np.ascontiguousarray(x, dtype=np.float16),
        "big_endian": np.ascontiguousarray(x, dtype=">f4"),
    }
    obs = pd.DataFrame(
        {
            "text": pd.array([None, *(f"\u00e9 {at}" for at in range(1, count))], dtype="string"),
            "label": pd.Categorical([None, *["b", "a"] * count][:count], ["b", "a"], ordered=True),
            "donor": pd.Categorical(np.arange(count) % 2 * 100000),
            "whole": pd.array([None, *range(1, count)], dtype="Int64"),
            "id": np.arange(count) + 2**60,
            "large": np.arange(count) + 2**40,
        },
        index=[f"cell{at}" for at in range(count)],
    )
    anndata.settings.allow_write_nullable_strings = True
    written = anndata.AnnData(sparse.csr_matrix(x, dtype=np.float32), obs, layers=dict(layers))
    written.write_h5ad(
        job["path"], compression=job.get("compression"), convert_strings_to_categoricals=False
    )
    with h5py.File(job["path"], "a") as file:
        file["layers"].create_dataset("tiled", data=x, chunks=(7, 5))
    return {"layers": [*layers, "tiled"]}


def cut_to_variable(job: Job) -> Job:
    """Changes a file of counts as scvi-tools' tutorial does, and multiplies one gene."""
    import anndata

    found: Any = anndata.read_h5ad(job["path"])
    counts = found.X.toarray()
    found.X = np.log1p(1e4 * counts / counts.sum(1, keepdims=True))
    found.raw = found.copy()
    counts[:, 0] *= job["factor"]
    found.layers["counts"] = counts
    found[:, : job["genes"]].copy().write_h5ad(job["path"])
    return {}
