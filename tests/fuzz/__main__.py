"""Checks random programs: `python -m tests.fuzz 0:20000`. Each failure is shrunk and printed."""

import argparse
import concurrent.futures
import functools
import os
import subprocess
import sys
import traceback
import warnings

import graphc
from graphc.backends.c.toolchain.cores import core_count
from tests.fuzz.checks import check, shrink
from tests.fuzz.complex import ComplexProgram, check_complex
from tests.fuzz.loops import LoopProgram, check_loop
from tests.fuzz.programs import Program
from tests.fuzz.rows import RowProgram, check_rows
from tests.fuzz.wide import WideProgram, check_wide

BATCH = 50
#: For each kind of program: its class, and its check.
KINDS = {
    "general": (Program, check),
    "wide": (WideProgram, check_wide),
    "loops": (LoopProgram, check_loop),
    "rows": (RowProgram, check_rows),
    "complex": (ComplexProgram, check_complex),
}
#: For each sanitizer: its library, and the compiler's flags.
SANITIZERS = {
    "address": ("libasan.so", "-fsanitize=address,undefined -fno-sanitize-recover=all -O1"),
    "thread": ("libtsan.so", "-fsanitize=thread -O1"),
}


def error_of(check, seed, left_out, emulate):
    try:
        check(seed, left_out, emulate)
    except Exception as error:
        return error
    return None


def fails_alike(error, check, seed, emulate, left_out):
    return type(error_of(check, seed, left_out, emulate)) is type(error)


def work(seeds, kind, emulate):
    """Names each seed before it starts, so that the parent knows which one has ended the process."""
    warnings.simplefilter("ignore")
    graphc.config.verify_plans = True
    build, check = KINDS[kind]
    for seed in seeds:
        print(f"start {seed}", flush=True)
        if (error := error_of(check, seed, frozenset(), emulate)) is not None:
            left_out = shrink(build(seed), functools.partial(fails_alike, error, check, seed, emulate))
            program = build(seed, left_out)
            print(f"FAILED {seed}, also without the turns {set(left_out)}")
            print(
                "".join(
                    traceback.format_exception(error_of(check, seed, left_out, emulate) or error, limit=-3)
                )[-1500:]
            )
            graphc.printing.debugprint([*program.outputs, *program.updates.values()], print_type=True)


def sanitized_environment(name):
    library, flags = SANITIZERS[name]
    path = subprocess.check_output(["gcc", f"-print-file-name={library}"], text=True)
    return {
        "LD_PRELOAD": path.strip(),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
        "TSAN_OPTIONS": "halt_on_error=1",
        "GRAPHC_FLAGS": f"{os.environ.get('GRAPHC_FLAGS', '')},cc=gcc,cflags='{flags}',threads=4",
        # OpenBLAS's threads are not built for a sanitizer.
        "OPENBLAS_NUM_THREADS": "1",
    }


def run_batch(seeds, sanitizer, kind="general"):
    """Runs seeds in other processes, and gives the report of each failure."""
    reports, environment = [], os.environ | (sanitized_environment(sanitizer) if sanitizer else {})
    while seeds:
        command = [sys.executable, "-m", "tests.fuzz", f"{seeds.start}:{seeds.stop}:{seeds.step}", "--worker"]
        command += ["--kind", kind, *(["--sanitize", sanitizer] if sanitizer else [])]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
        parts = [part.partition("\n") for part in f"\n{done.stdout}".split("\nstart ")[1:]]
        reports += [report for _, _, report in parts if report.startswith("FAILED")]
        last = int(parts[-1][0]) if parts else seeds.stop
        reports += [f"CRASHED {last}, with the status {done.returncode}\n{done.stderr[:3000]}"] * bool(
            done.returncode
        )
        seeds = range(last + seeds.step, seeds.stop, seeds.step) if done.returncode else None
    return reports


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "seeds", type=lambda text: range(*map(int, text.split(":"))), help="START:STOP[:STEP]"
    )
    parser.add_argument(
        "--sanitize", choices=SANITIZERS, help="address includes undefined behaviour. Needs gcc"
    )
    parser.add_argument("--kind", choices=KINDS, default="general")
    parser.add_argument("--jobs", type=int, default=core_count())
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        # The emulator switches stacks and catches faults itself, which a sanitizer does not follow.
        return work(options.seeds, options.kind, emulate=not options.sanitize)
    batches = [options.seeds[start : start + BATCH] for start in range(0, len(options.seeds), BATCH)]
    count = failures = 0
    with concurrent.futures.ThreadPoolExecutor(options.jobs) as pool:
        for batch, reports in zip(
            batches, pool.map(lambda seeds: run_batch(seeds, options.sanitize, options.kind), batches)
        ):
            count, failures = count + len(batch), failures + len(reports)
            print(*reports, f"{count} programs, {failures} failed", sep="\n", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
