"""When the candidates have gaps too: complete them, index them, and search."""

import numpy as np
from sklearn.datasets import load_digits

import simcalib

rng = np.random.default_rng(0)
pixels, digits = load_digits(return_X_y=True)
gappy = np.where(rng.random(pixels.shape) < 0.3, np.nan, pixels)

index = simcalib.Index(simcalib.complete(gappy[:400]), "local")
_, ids = index.search(gappy[400:600], k=1)
accuracy = np.mean(digits[ids[:, 0]] == digits[400:600])
print(f"the nearest candidate shows the same digit: {accuracy:.0%}")
