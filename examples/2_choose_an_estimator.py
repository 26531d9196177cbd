"""Search scikit-learn's handwritten digits with some of each query's pixels missing."""

from sklearn.datasets import load_digits

import simcalib

print(simcalib.evaluate(load_digits().data))
