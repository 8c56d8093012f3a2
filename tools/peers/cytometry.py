"""FlowKit and cytonormpy, as peers of gating and of the alignment of batches."""

import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from jobs import Job


def timed(work: Callable[[], Any]) -> tuple[Any, Job]:
    """The median of three runs, after one that pays for imports and compilation."""
    result, spent = work(), []
    for _ in range(3):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        spent.append((time.perf_counter() - wall, time.process_time() - cpu))
    return result, dict(zip(("wall", "cpu"), np.median(spent, axis=0).tolist(), strict=True))


def flowkit_counts(job: Job) -> Job:
    """`gating` is the time for events in memory, and `whole` includes reading both files."""
    import flowkit

    def opened() -> Any:
        return flowkit.Workspace(job["workspace"], fcs_samples=job["fcs"])

    def gate(workspace: Any) -> Any:
        workspace.analyze_samples(use_mp=False)
        return workspace.get_analysis_report()

    workspace = opened()
    report, gating = timed(lambda: gate(workspace))
    whole = timed(lambda: gate(opened()))[1]
    counts = dict(zip(report["gate_name"], report["count"].tolist(), strict=True))
    return {"counts": counts, "gating": gating, "whole": whole}


def cytonorm(job: Job) -> Job:
    """Aligns FCS files, and writes them to `out`. FlowSOM comes first, unless `clusters` is 0."""
    import cytonormpy
    import pandas as pd

    sheet = pd.DataFrame({name: job[name] for name in ("file_name", "batch", "reference")})

    def align() -> None:
        model = cytonormpy.CytoNorm()
        model.add_transformer(cytonormpy.AsinhTransformer(cofactors=5))
        if job["clusters"]:
            model.add_clusterer(cytonormpy.FlowSOM(n_clusters=job["clusters"], xdim=5, ydim=5))
        model.run_fcs_data_setup(
            sheet.copy(), job["files"], channels=job["channels"], output_directory=job["out"]
        )
        if job["clusters"]:
            model.run_clustering(n_cells=min(job["control_cells"], 50000), test_cluster_cv=False)
        model.calculate_quantiles()
        model.calculate_splines()
        model.normalize_data(n_jobs=2)

    with redirect_stdout(sys.stderr):
        return timed(align)[1]
