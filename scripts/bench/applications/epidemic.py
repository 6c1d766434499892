"""Outbreaks of a stochastic SEIR model by Gillespie's method, for several reproduction numbers."""

import csv
import math
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd

Disease = namedtuple("Disease", "r0 incubation infectious")


def outbreak(disease, population, beds, rng, alerts):
    susceptible, exposed, infected = population - 10, 0, 10
    day, peak, is_alerted = 0.0, 0, False
    while exposed + infected > 0:
        infection = disease.r0 / disease.infectious * susceptible * infected / population
        onset = exposed / disease.incubation
        recovery = infected / disease.infectious
        total = infection + onset + recovery
        day += -math.log(1 - rng.random()) / total
        event = rng.random() * total
        if event < infection:
            susceptible -= 1
            exposed += 1
        elif event < infection + onset:
            exposed -= 1
            infected += 1
        else:
            infected -= 1
        peak = max(peak, infected)
        if infected > beds and not is_alerted:
            alerts.writerow([disease.r0, round(day, 1), infected])
            is_alerted = True
    return {"r0": disease.r0, "days": day, "peak": peak, "attack_rate": 1 - susceptible / population}


def main(directory, scale):
    population, repeats = int(40_000 * scale), 4
    rng = np.random.default_rng(2024)
    rows = []
    with (Path(directory) / "alerts.csv").open("w", newline="") as file:
        alerts = csv.writer(file)
        alerts.writerow(["r0", "day", "infected"])
        for r0 in (1.5, 2.0, 3.0):
            disease = Disease(r0, incubation=4.0, infectious=6.0)
            for _ in range(repeats):
                rows.append(outbreak(disease, population, population // 50, rng, alerts))

    summary = pd.DataFrame(rows).groupby("r0").mean()
    summary.to_csv(Path(directory) / "summary.csv")
    print(summary.round(2))
    return summary.to_numpy()
