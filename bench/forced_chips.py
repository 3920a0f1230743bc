"""Runs other chips' code on this GPU, and checks each row of the yardstick against the vendor's library.

    python bench/forced_chips.py [--chips 75 120] [--only matmul] [--jobs 8]

A chip's code is less the instructions that this GPU lacks. Each configuration that fits the chip runs, untimed.
"""

import argparse
import collections
import multiprocessing
import os
import re
import sys

import run
import torch
from workloads import Config, Workload
from yardstick import suite

import despina

INSTRUCTIONS = r"wgmma|mma\.sync|cp\.async(?:\.bulk)?"


def outcome_of(job: Workload, chip: int, config: Config, expected: torch.Tensor) -> str:
    os.environ["TRITON_OVERRIDE_ARCH"] = f"sm{chip}"
    job.out.fill_(float("nan"))
    try:
        compiled = job.launch(run.load_kernels("despina", run.YARDSTICK), config)
        run.check(job, expected, config)
    except despina.OutOfResources:
        return "too large"
    except ArithmeticError as error:
        return f"WRONG: {error}"
    ptx = compiled.asm["ptx"]
    used = re.findall(r"\.target (\w+)", ptx) + sorted(set(re.findall(INSTRUCTIONS, ptx)))
    return f"right ({', '.join(used)})"


def check_share(share: int, options: argparse.Namespace) -> collections.Counter[str]:
    torch.backends.cuda.matmul.allow_tf32 = True
    counts: collections.Counter[str] = collections.Counter()
    for index, job in enumerate(each for each in suite.on_gpu() if options.only in each.name):
        torch.cuda.empty_cache()
        if index % options.jobs != share:
            continue
        expected = job.finish(job.library()).double()
        for config in reversed(job.configs):
            for chip in options.chips:
                outcome = outcome_of(job, chip, config, expected)
                print(f"sm_{chip} {job.name} {list(config.values())}: {outcome}", flush=True)
                counts[re.split(r":| \(", outcome)[0]] += 1
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chips", type=int, nargs="+", default=[80, 86, 89, 120, 75])
    parser.add_argument("--only", default="", help="rows whose name contains this")
    parser.add_argument("--jobs", type=int, default=1, help="processes, each of which takes gigabytes on the GPU")
    options = parser.parse_args()
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        shares = pool.starmap(check_share, [(share, options) for share in range(options.jobs)], chunksize=1)
    counts = sum(shares, collections.Counter())
    print(dict(counts))
    return int(counts["WRONG"] > 0)


if __name__ == "__main__":
    sys.exit(main())
