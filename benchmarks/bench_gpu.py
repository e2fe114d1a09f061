"""`es.pca` for 8 components and `es.ica` of float32 tensors that are on a CUDA device already.

Every result is brought to the host, in the same way. `torch.pca_lowrank` runs with 14 vectors, and with the fewest power steps
that bring the variances' relative error under 1e-4. ICA's peer is FastICA written in
PyTorch, after `torch.linalg.svd`, and its error is the Amari index.
"""

import numpy as np
from harness import Row, timed

import eigenshot as es
from eigenshot.compute.devices import on_host

RANK = 8


def stack(torch, shots, pixels):
    torch.manual_seed(shots)
    weights = torch.randn(shots, RANK, device="cuda") * torch.logspace(0.3, -1.3, RANK, device="cuda")
    return (
        torch.randn(shots, pixels, device="cuda")
        .add_(3)
        .addmm_(weights, torch.randn(RANK, pixels, device="cuda"))
    )


def variances(factors, count=RANK):
    left, values, right = factors
    _ = on_host(left[:, :count]), on_host(right[:, :count].contiguous())
    return (values[:count] ** 2 / (len(left) - 1)).cpu().numpy()


def fastica(torch, data):
    white, values, axes = torch.linalg.svd(data - data.mean(0), full_matrices=False)
    white, rows = (
        white * len(data) ** 0.5,
        torch.linalg.qr(torch.randn(len(axes), len(axes), device="cuda"))[0],
    )
    for _ in range(200):
        score = torch.tanh(white @ rows.T)
        left, _, right = torch.linalg.svd(score.T @ white - (1 - score**2).sum(0)[:, None] * rows)
        rows, last = left @ right, rows
        if 1 - (rows * last).sum(1).abs().min() < 1e-4:
            break
    return on_host(white @ rows.T), (rows * values @ axes).T.cpu().numpy()


def rows():
    try:
        import torch
    except ImportError:
        return
    if not torch.cuda.is_available():
        return
    for shots, side in ((100, 256), (100, 1024), (1000, 256), (1000, 1024), (10_000, 512), (100_000, 256)):
        data, case = stack(torch, shots, side**2), f"{shots:,} × {side}²"
        exact = (
            es.pca(data.double(), RANK).variances
            if shots < 50_000
            else variances(torch.pca_lowrank(data, 32, niter=8))
        )

        def error(found):
            return abs(found / exact - 1).max()

        ours, result = timed(lambda: es.pca(data, RANK), 5)
        for steps in range(1, 9):
            theirs, found = timed(lambda: variances(torch.pca_lowrank(data, RANK + 6, niter=steps)), 4)
            if error(found) < 1e-4 or steps == 8:
                yield Row(case, ours, "ms", f"pca_lowrank, {steps} steps", theirs)
                yield Row(f"{case}, error", error(result.variances), "", "the same", error(found))
                break
        if shots * side**2 < 3e8:

            def whole():
                left, values, right = torch.linalg.svd(data - data.mean(0), full_matrices=False)
                return variances((left, values, right.T))

            yield Row(case, ours, "ms", "linalg.svd", timed(whole, 2)[0])
        del data
        torch.cuda.empty_cache()
    for count, samples in ((8, 100_000), (32, 1_000_000), (64, 4_000_000)):
        sources = torch.rand(samples, count, device="cuda")
        sources[:, ::2] = sources[:, ::2].clamp(1e-7).log()
        mixing = np.random.default_rng(count).standard_normal((count, count), np.float32)
        data, case = (
            sources / sources.std(0) @ torch.asarray(mixing.T.copy(), device="cuda"),
            f"ICA of {count} × {samples:,}",
        )
        theirs, (_, found) = timed(lambda: fastica(torch, data))
        for method in ("fastica", "auto"):
            ours, result = timed(lambda: es.ica(data, method=method))
            errors = [es.measures.amari_index(each, mixing) for each in (result.components.T, found)]
            yield Row(f"{case}, `{method}`", ours, "ms", "FastICA", theirs)
            yield Row(f"{case}, `{method}`, error", errors[0], "", "the same", errors[1])
