"""usage: peer_rollout.py ROWS.csv COVARIATE,...

Print the time of diff-diff's doubly robust event study as JSON.
"""

import json
import sys
import time

import pandas as pd
from diff_diff import CallawaySantAnna

WARM_UP_ROWS = 24_000


def time_fit(rows, covariates):
    start_time = time.perf_counter()
    columns = ("outcome", "patient", "time", "start")
    CallawaySantAnna().fit(rows, *columns, covariates, aggregate="event_study")
    return time.perf_counter() - start_time


if __name__ == "__main__":
    rows = pd.read_csv(sys.argv[1])
    covariates = sys.argv[2].split(",")
    time_fit(rows.head(WARM_UP_ROWS), covariates)
    seconds = time_fit(rows, covariates)
    print(json.dumps({"seconds": seconds}))
