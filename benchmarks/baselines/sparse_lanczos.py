"""The iteration of solver="cg", written with scipy.sparse and vectorised over the queries."""

import numpy as np
import scipy.linalg
import scipy.sparse
from sklearn.preprocessing import normalize


class SparseLanczos:
    """It is told each query's steps and multiplier, so its time leaves out finding them."""

    def __init__(self, candidates: scipy.sparse.csr_array) -> None:
        self.used = np.unique(candidates.indices)
        self.rows = normalize(candidates)[:, self.used].tocsr()
        self.columns = self.rows.T.tocsr()
        self.squares = self.rows.power(2)

    def similarity(
        self,
        queries: scipy.sparse.csr_array,
        missing: np.ndarray,
        steps: np.ndarray,
        multipliers: np.ndarray,
    ) -> np.ndarray:
        dots = (self.rows @ normalize(queries.multiply(~missing).tocsr())[:, self.used].T).toarray()
        norms = np.sqrt(self.squares @ (~missing[:, self.used].T).astype(float))
        u = np.divide(dots, norms, out=dots, where=norms > 0)

        order = np.argsort(-steps)  # so that those still running are the first columns
        u, w, beta = u[:, order], np.zeros_like(u), np.linalg.norm(u[:, order], axis=0)
        alphas = []
        betas = [beta]
        basis = []
        for step in range(steps.max()):
            running = np.count_nonzero(steps > step)
            u = u[:, :running] / beta[:running]
            w = u - beta[:running] * w[:, :running]
            pushed = self.rows @ (self.columns @ w)
            alpha = np.sqrt(np.einsum("ij,ij->j", w, pushed))
            w /= alpha
            u = pushed / alpha - alpha * u
            beta = np.sqrt(np.einsum("ij,ij->j", u, u))
            alphas.append(alpha), betas.append(beta), basis.append(w)

        weights = np.zeros_like(dots)
        for column, query in enumerate(order[: np.count_nonzero(steps)]):
            k = int(steps[query])
            a, b = (
                np.array([each[column] for each in part]) for part in (alphas[:k], betas[: k + 1])
            )
            bands = np.array([np.r_[0, a[1:] * b[1:-1]], a**2 + b[1:] ** 2 + multipliers[query]])
            z = scipy.linalg.solveh_banded(bands[k == 1 :], np.eye(k)[0] * a[0] * b[0])
            weights[:, query] = z @ np.array([each[:, column] for each in basis[:k]])
        return (self.rows @ (self.columns @ weights)).T
