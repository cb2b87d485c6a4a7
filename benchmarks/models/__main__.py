"""Checks and times tn.ops on shapes from published models, beside torch's back ends.

It needs a Hopper GPU and torch, and matplotlib for the plot.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks.models import attention, products, report, rows
from benchmarks.models.measure import Figures
from benchmarks.models.pool import measure_all
from tenorite.compiler import driver

os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")


def all_cases():
    return [*attention.cases(), *products.cases(), *rows.cases()]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    add = parser.add_argument
    add("families", nargs="*", metavar="FAMILY", help=f"any of {', '.join(report.BARS)}")
    add("--json", type=Path, metavar="FILE", help="where to store the figures")
    add("--plot", type=Path, metavar="FILE", help="where to draw them")
    add("--stored", action="store_true", help="measure nothing, but read the figures from --json")
    add("--seconds", type=float, default=600, help="the time limit (default: 600)")
    options = parser.parse_args()
    if unknown := set(options.families) - set(report.BARS):
        parser.error(f"there is no family called {unknown.pop()}")
    if options.stored and not options.json:
        parser.error("--stored needs --json")
    return options


def measure(families, seconds):
    cases = [case for case in all_cases() if case.family in families]
    driver.load()
    results = {}
    for figures in measure_all(cases, min(os.cpu_count(), 14), seconds):
        results[figures.family, figures.name] = figures
        print(report.line(figures), flush=True)
    return [results[case.family, case.name] for case in cases]


def device_name():
    command = "nvidia-smi", "--id=0", "--query-gpu=name", "--format=csv,noheader"
    return subprocess.check_output(command, text=True).strip()


def main():
    options = parse_arguments()
    if options.stored:
        stored = json.loads(options.json.read_text())
        device, results = stored["device"], [Figures(**item) for item in stored["results"]]
    else:
        device, results = device_name(), measure(options.families or report.BARS, options.seconds)
        if options.json:
            stored = {"device": device, "results": [*map(asdict, results)]}
            options.json.write_text(json.dumps(stored, indent=1))
    print(device, *report.summary(results), sep="\n")
    if options.plot:
        report.plot(results, device, options.plot)
    return any(figures.faults for figures in results)


if __name__ == "__main__":
    sys.exit(int(main()))
