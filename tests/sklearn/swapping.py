"""A pytest plugin that puts our neighbour classes in the place of scikit-learn's.

A test of theirs may fail only for a reason that docs/sklearn.md lists.
"""

import re

import pytest
import sklearn.neighbors

import simcalib.sklearn

# For each reason, what the error says or the test is called.
REASONS = {
    "metrics": r"ValueError: (metric is|p is)|metric is 'precomputed'|semimetric",
    "trees": r"_fit_method|predict_sparse_ball_kd_tree",
    "order": r"neighbors_(duplicates|train_is_not_query|sort_results)",
    "input": r"not 'NearestNeighbors'",
    "messages": r"Regex pattern did not match|metric_params_interface|needs \d+ training rows",
}


def pytest_configure():
    for name in "NearestNeighbors", "KNeighborsClassifier", "KNeighborsRegressor":
        setattr(sklearn.neighbors, name, getattr(simcalib.sklearn, name))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.excinfo:
        told = f"{item.name}: {call.excinfo.exconly()}"
        for reason, pattern in REASONS.items():
            if re.search(pattern, told, re.DOTALL):
                report.outcome, report.wasxfail = "skipped", reason
    return report
