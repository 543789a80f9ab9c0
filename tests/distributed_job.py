"""Work that must give the same numbers on one device, on several, and in several processes.

Usage: python -m tests.distributed_job OUTPUT [PROCESS_ID]
"""

import sys

import jax
import numpy as np


def work():
    import jaxssl
    from jaxssl.estimators import base
    from jaxssl.numerics import blocks
    from jaxssl.solvers import gram
    from tests import reference

    base._ROWS_WORTH_SHARING, gram.ROWS_PER_PRODUCT, blocks.BLOCK_ELEMENTS = 10, 10, 300
    X, y = reference.blobs(70, gap=1.5)
    model = jaxssl.SSELMClassifier(n_hidden=20).fit(X, reference.first_labels(y, 3))
    grid = {"lam": [0.1, 10], "C": [1, 100]}
    labels = jaxssl.class_labels(y, reference.first_labels(y, 3) >= 0, n_classes=3)
    with jax.enable_x64(), jax.set_mesh(jax.make_mesh((jax.device_count(),), ("rows",))):
        pure = jaxssl.fit_sselm(jax.random.key(0), X, labels, n_hidden=20)
        code = jax.jit(jaxssl.hidden_features).lower(pure.layer, X).compile().as_text()
        assert ("all-gather" in code) == (jax.device_count() > 1), "the rows are not divided"
        result = jaxssl.sweep(
            jaxssl.SSELMClassifier(n_hidden=20), X, y, jaxssl.few_label_splits(y, 3, 5), grid
        )
    return {
        "function": np.asarray(pure.fitted),
        "scores": model.decision_function(X),
        "transduction": model.transduction_,
        "errors": result["unlabeled_error"].values,
        "residuals": result["loo_residual"].values,
    }


if __name__ == "__main__":
    if sys.argv[2:]:
        address = "127.0.0.1:29471"
        jax.distributed.initialize(
            address,
            num_processes=2,
            process_id=int(sys.argv[2]),
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
            initialization_timeout=60,
        )
    np.savez(sys.argv[1], devices=jax.device_count(), **work())
