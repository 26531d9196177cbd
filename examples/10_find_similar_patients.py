"""Find the patients most like a new one, say why, and say what to measure next."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes

import simcalib

study = load_diabetes(as_frame=True, scaled=False).frame
patients = study.rename(columns={"s1": "cholesterol", "s2": "ldl", "s3": "hdl", "s6": "glucose"})
patients = patients.drop(columns=["s4", "s5", "target"]).assign(
    sex=study["sex"].map({1: "A", 2: "B"}),
    outcome=pd.qcut(study["target"], 3, labels=["mild", "moderate", "severe"]),
)
patients = patients.mask(np.random.default_rng(0).random(patients.shape) < 0.2)

# A new patient has no outcome yet, so that column has no weight.
index = simcalib.Index(patients, metric="mixed", column_weights={"bmi": 2, "outcome": 0})
newcomer = {"age": 60, "sex": "B", "bmi": 33, "bp": 110}
_, ids = index.search(newcomer, k=5)

similar = index.rows(ids)
print(similar, end="\n\n")
print(index.explain(newcomer, ids[0]).drop(columns="id").round(2).to_string(), end="\n\n")
print("Most worth measuring:", index.information(newcomer)["column"][0])
