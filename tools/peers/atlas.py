"""A simulated atlas as h5ad, and the times that h5py, brisc and FlowIO take on files."""

import time
from typing import Any

import numpy as np
from jobs import Job

PROGRAMS = 30
TABLE = 1 << 16


def draw_cells(tables: Any, mixtures: Any, draws: Any, genes: int, seed: int) -> Any:
    """CSR counts. Cell `i` takes `draws[i, k]` molecules from the table `mixtures[i, k]`."""
    room = draws.sum() + 1
    indices, data = np.empty(room, np.int64), np.empty(room, np.float32)
    starts, counts = np.zeros(len(draws) + 1, np.int64), np.zeros(genes, np.int32)
    state, end = np.uint64(seed), 0
    for cell in range(len(draws)):
        for k in range(draws.shape[1]):
            table = tables[mixtures[cell, k]]
            for _ in range(draws[cell, k]):
                state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                counts[table[state >> np.uint64(48)]] += 1
        for gene in range(genes):
            indices[end], data[end] = gene, counts[gene]
            end += counts[gene] > 0
        counts[:] = 0
        starts[cell + 1] = end
    return starts, indices[:end], data[:end]


def write(job: Job) -> Job:
    """Cells mix their type's, sample's and condition's profiles with three shared programs.

    Types differ in size as an atlas's do. The layout is anndata's, with 64-bit indices, which SciPy
    needs past 2^31 values.
    """
    import anndata
    import h5py
    import numba
    import pandas as pd

    cells, genes, samples, types = (job[name] for name in ("cells", "genes", "samples", "types"))
    rng = np.random.default_rng(1)
    base = rng.lognormal(0, 1.8, genes)

    def table() -> Any:
        weights = base * rng.lognormal(0, 0.8, genes)
        return rng.choice(genes, TABLE, p=weights / weights.sum()).astype(np.uint16)

    tables = np.array([table() for _ in range(types + samples + 2 + PROGRAMS)])
    sizes = rng.lognormal(0, 1, types)
    kind, sample = (
        rng.choice(types, cells, p=sizes / sizes.sum()),
        rng.integers(samples, size=cells),
    )
    programs = rng.integers(PROGRAMS, size=(cells, 3)) + types + samples + 2
    mixtures = np.column_stack([kind, types + sample, types + samples + sample % 2, programs])
    shares = np.array([0.6, 0.08, 0.02, 0.1, 0.1, 0.1]) * rng.gamma(4, 0.25, (cells, 6))
    draws = (shares * 0.114 * genes).astype(np.int64)

    labels = {"sample": sample, "condition": sample % 2, "type": kind}
    obs = pd.DataFrame({name: pd.Categorical(own.astype(str)) for name, own in labels.items()})
    obs.index = obs.index.astype(str)
    var = pd.DataFrame(index=[f"gene{at}" for at in range(genes)])
    anndata.AnnData(obs=obs, var=var).write_h5ad(job["path"])
    draw = numba.njit(draw_cells)
    with h5py.File(job["path"], "a") as file:
        file.pop("X", None)
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
        group.attrs["shape"] = (cells, genes)
        arrays = [
            group.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(1 << 17,))
            for name, dtype in (("indices", np.int64), ("data", np.float32))
        ]
        all_starts = [np.zeros(1, np.int64)]
        for first in range(0, cells, 4096):
            own = slice(first, first + 4096)
            starts, indices, data = draw(tables, mixtures[own], draws[own], genes, first + 1)
            if job["normalised"]:
                scale = (1e4 / draws[own].sum(1)).astype(np.float32)
                data = np.log1p(data * np.repeat(scale, np.diff(starts)))
            end = all_starts[-1][-1]
            for array, values in zip(arrays, (indices, data), strict=True):
                array.resize((end + len(values),))
                array[end:] = values
            all_starts.append(starts[1:] + end)
        group["indptr"] = np.concatenate(all_starts)
    return {
        "density": all_starts[-1][-1] / cells / genes,
        "largest": np.bincount(kind).max() / cells,
    }


def time_h5py(job: Job) -> Job:
    """Reads the matrix's arrays into buffers that it reuses, and does nothing with them."""
    import h5py

    start = time.perf_counter()
    with h5py.File(job["path"]) as file:
        for array in file["X"].values():
            buffer = np.empty(1 << 22, array.dtype)
            for first in range(0, len(array), len(buffer)):
                count = min(len(buffer), len(array) - first)
                array.read_direct(buffer, np.s_[first : first + count], np.s_[:count])
    return {"seconds": time.perf_counter() - start}


def save_again(job: Job) -> Job:
    """As anndata itself writes a matrix of usual size: 32-bit indices, in chunks of its choice."""
    import anndata

    cells = anndata.read_h5ad(job["path"])
    counts: Any = cells.X
    counts.indices, counts.indptr = counts.indices.astype(np.int32), counts.indptr.astype(np.int32)
    cells.write_h5ad(job["to"], compression="gzip" if job["gzip"] else None)
    return {"values": counts.nnz}


def time_brisc(job: Job) -> Job:
    """From the path to the sums of each type in each sample. The import is not timed."""
    from brisc import SingleCell

    seconds = []
    for _ in range(job["times"]):
        start = time.perf_counter()
        cells = SingleCell(job["path"], num_threads=job["threads"]).skip_qc()
        sums = cells.pseudobulk("sample", "type", QC_column=None, num_threads=job["threads"])
        seconds.append(time.perf_counter() - start)
        del cells
    totals = sum(counts.sum(axis=0, dtype=np.int64) for counts in sums.X.values())
    return {"seconds": np.median(seconds), "totals": np.asarray(totals).tolist()}


def time_flowio(job: Job) -> Job:
    import flowio

    start = time.perf_counter()
    events = sum(len(flowio.FlowData(path).as_array()) for path in job["paths"])
    return {"seconds": time.perf_counter() - start, "events": events}
