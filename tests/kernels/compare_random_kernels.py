"""Runs random kernels on the back ends, and compares memory with what the checking evaluator leaves.

python tests/kernels/compare_random_kernels.py --seeds 20000 --device cpu,sim80/sim90
python tests/kernels/compare_random_kernels.py --first 17 --seeds 1 --device sim90 --shrink

With --integers, the kernels are those of random_integers.py, and the evaluator too is compared with a model in NumPy.
With --neighbours, they are those of random_neighbours.py, whose programs can be fused.
"""

import argparse
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import warnings
from multiprocessing.connection import wait
from pathlib import Path
from unittest import mock

sys.path.append(str(Path(__file__).parents[1]))

import conftest  # isort: skip (it finds the build)
import torch
from random_integers import RandomIntegers
from random_kernels import RandomKernel
from random_neighbours import Attention, random_neighbours
from random_tensors import find_difference, make_storages
from snippets import define

import despina


def launch(kernel, case, storages, device):
    storages = {name: storage.to(device, copy=True) for name, storage in storages.items()}
    tensors = [storages[tensor.storage][tensor.start :] for tensor in case.tensors]
    kernel[case.grid](*tensors, *case.numbers.values(), **case.options)
    return storages


def evaluate(case, storages, device="cpu"):
    """With the checker, so that a racy or straying kernel, or a false alarm, is an error."""
    with mock.patch.dict(os.environ, DESPINA_CHECK="1"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*a lane that this load masks off is used")  # as these kernels mean to
        return launch(define(case.text, "kernel"), case, storages, device)


def compare(case, storages, expected, device):
    """What is wrong on the back end to which launches now go, if anything."""
    try:
        return find_difference(launch(define(case.text, "kernel"), case, storages, device), expected)
    except despina.OutOfResources:
        raise
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def describe(case):
    tensors = "\n".join(f"# {t.name}: {t.dtype} {t.strides} from {t.storage}[{t.start}]" for t in case.tensors)
    return f"{case.text}{tensors}\n# grid {case.grid}, {case.numbers}, {case.options}"


def redirected(name):
    return conftest.Device(name).taking_launches()


def compare_on(name, *arguments):
    with redirected(name) as device:
        return compare(*arguments, device)


def shrink(case, storages, name):
    """Drops each line, and copies each earlier value in place of a new one, wherever the kernel then still fails."""
    lines = case.text.splitlines(keepends=True)

    def still_fails(shorter):
        case.text = "".join(shorter)
        try:
            return compare_on(name, case, storages, evaluate(case, storages)) is not None
        except Exception:
            return False

    for _ in range(2):
        for i in reversed(range(1, len(lines))):
            target, _, source = lines[i].partition(" = ")
            earlier = [line.split()[0] for line in lines[1:i] if " = " in line and line.split()[0] in source]
            for choice in [[], *([f"{target} = {each}\n"] for each in earlier)]:
                if still_fails(shorter := lines[:i] + choice + lines[i + 1 :]):
                    lines = shorter
                    break
    case.text = "".join(lines)


class Campaign:
    """Hands seeds to worker processes, and replaces any that a kernel crashes or hangs."""

    PATIENCE = 120  # seconds for one kernel
    LIFETIME = 1000  # kernels for one worker, which keeps all that it has compiled

    def __init__(self, options):
        self.options = options
        self.deadline = time.monotonic() + options.seconds
        self.started, self.failed, self.refused, self.fused = (multiprocessing.Value("i") for _ in range(4))

    @staticmethod
    def count(counter):
        with counter.get_lock():
            counter.value += 1
            return counter.value - 1

    def fail(self, message):
        self.count(self.failed)
        print(message, flush=True)

    def devices_for(self, seed):
        return [turns[seed % len(turns)] for turns in (entry.split("/") for entry in self.options.device.split(","))]

    def try_integers(self, seed):
        case = RandomIntegers(seed)
        for name in ["eval", *self.devices_for(seed // 4)]:
            with redirected(name) as device:
                try:
                    problem = case.mismatch(device)
                except Exception as error:
                    problem = f"{type(error).__name__}: {error}\n{case.text}# {case.numbers}"
            if problem:
                self.fail(f"seed {seed} on {name}: {problem}")

    def try_neighbours(self, seed):
        for name in self.devices_for(seed):
            case = random_neighbours(seed, conftest.Device(name).processors)
            if name == "cpu" and isinstance(case, Attention):
                continue  # which a CPU does not fuse
            with redirected("eval") as device:
                expected, _ = case.run(device)
            # A dump tells what was fused, and unlike `asm` takes no second compile.
            with tempfile.TemporaryDirectory() as dump, mock.patch.dict(os.environ, DESPINA_DUMP=dump):
                with redirected(name) as device:
                    try:
                        problem = find_difference(case.run(device)[0], expected)
                    except Exception as error:
                        problem = f"{type(error).__name__}: {error}"
                if any(Path(dump).glob("*/*fusion*")):
                    self.count(self.fused)
            if problem:
                self.fail(f"seed {seed} on {name}: {problem}" + f"\n{case.text}# {case.grid}" * self.options.shrink)

    def try_seed(self, seed):
        case = RandomKernel(seed)
        storages = make_storages(case.tensors, seed)
        expected = evaluate(case, storages)
        for name in self.devices_for(seed):
            try:
                if problem := compare_on(name, case, storages, expected):
                    self.fail(f"seed {seed} on {name}: {problem}")
                    if self.options.shrink:
                        shrink(short := RandomKernel(seed), storages, name)
                        print(describe(short), flush=True)
                    if name in conftest.REAL:
                        torch.cuda.synchronize()  # a fault spoils the context, and must end this worker
            except despina.OutOfResources:
                self.count(self.refused)

    def work(self, seed):
        for _ in range(self.LIFETIME):
            if time.monotonic() > self.deadline or (number := self.count(self.started)) >= self.options.seeds:
                return
            seed.value = self.options.first + number
            signal.setitimer(signal.ITIMER_PROF, 0 if self.options.shrink else self.PATIENCE)
            if self.options.integers:
                self.try_integers(seed.value)
            elif self.options.neighbours:
                self.try_neighbours(seed.value)
            else:
                self.try_seed(seed.value)

    def run(self):
        workers = {}

        def hire():
            seed = multiprocessing.Value("i")
            worker = multiprocessing.get_context("fork").Process(target=self.work, args=[seed])
            worker.start()
            workers[worker.sentinel] = worker, seed

        for _ in range(self.options.jobs):
            hire()
        while workers:
            worker, seed = workers.pop(wait(workers)[0])
            worker.join()
            if worker.exitcode != 0:
                self.fail(f"seed {seed.value}: the process ended with {worker.exitcode}")
            if time.monotonic() < self.deadline and self.started.value < self.options.seeds:
                hire()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=1000, help="how many kernels")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no kernel after this long")
    parser.add_argument("--device", default="cpu,sim80/sim90", help="back ends; those with a slash take turns")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    parser.add_argument("--shrink", action="store_true", help="show each failing kernel, made as short as it can be")
    parser.add_argument("--integers", action="store_true", help="integer kernels, against a model of wrapping")
    parser.add_argument("--neighbours", action="store_true", help="products whose neighbouring programs share operands")
    options = parser.parse_args()

    if "sim" in options.device.replace("sim942", ""):
        os.environ["TRITON_PTXAS_PATH"] = "false"
        conftest.simulator()
    torch.set_num_threads(1)
    campaign = Campaign(options)
    with tempfile.TemporaryDirectory(prefix="despina-random-") as cache:
        os.environ["DESPINA_CACHE_DIR"] = cache
        campaign.run()
    print(
        f"{min(campaign.started.value, options.seeds)} kernels from seed {options.first} on {options.device}: "
        f"{campaign.failed.value} failures; {campaign.refused.value} too large for a GPU"
        + f"; {campaign.fused.value} fused"
        * options.neighbours
    )
    return campaign.failed.value > 0


if __name__ == "__main__":
    sys.exit(main())
