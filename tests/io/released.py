"""What a release answered, as the writer of its files recorded it."""

import numpy as np


def released_answers(folder, name):
    with np.load(folder / "answers.npz") as answers:
        parts = (key.split(".") for key in answers)
        return {part: answers[f"{name}.{part}"] for owner, part in parts if owner == name}
