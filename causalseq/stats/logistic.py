"""Softmax, and multinomial logistic regression."""

from typing import Any

import numpy as np


def softmax(logits: Any) -> Any:
    """Along the last axis, for NumPy or JAX arrays."""
    weights = logits.__array_namespace__().exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def log_normalised(logits: Any) -> Any:
    """Log probabilities along the last axis."""
    xp = logits.__array_namespace__()
    logits = logits - logits.max(-1, keepdims=True)
    return logits - xp.log(xp.exp(logits).sum(-1, keepdims=True))


def log_loss(probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's, for one-hot `targets`."""
    return -np.log(np.maximum((probabilities * targets).sum(1), 1e-300))


def logistic_regression(design: np.ndarray, targets: np.ndarray, ridge: float) -> np.ndarray:
    """The (feature, label) weights at the mode, under a normal prior of precision `ridge`."""
    from scipy.optimize import minimize

    products = design.T @ design + ridge * np.eye(design.shape[1])
    whiten = np.linalg.inv(np.linalg.cholesky(products)).T  # so that few iterations are needed

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = whiten @ flat.reshape(len(whiten), -1)
        fitted = softmax(design @ weights)
        value = log_loss(fitted, targets).sum() + ridge / 2 * np.sum(weights**2)
        return value, (whiten.T @ (design.T @ (fitted - targets) + ridge * weights)).ravel()

    start = np.zeros(design.shape[1] * targets.shape[1])
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 200})
    return whiten @ found.x.reshape(len(whiten), -1)


def information(design: np.ndarray, chances: np.ndarray, weighted: np.ndarray) -> np.ndarray:
    """Fisher's information for flat (feature, label) weights: `Σ w xx' ⊗ (diag p − pp')`.

    `weighted` is the `design` with each row times its weight.
    """
    features, labels = design.shape[1], chances.shape[1]
    crossed, weighted_crossed = (
        (rows[:, :, None] * chances[:, None]).reshape(len(rows), features * labels)
        for rows in (design, weighted)
    )
    within = np.kron(np.ones((features, features)), np.eye(labels))
    return np.repeat(weighted.T @ crossed, labels, axis=0) * within - weighted_crossed.T @ crossed
