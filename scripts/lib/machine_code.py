"""Checks the SASS of libbmm's kernels.

Usage: machine_code.py LIBRARY
       machine_code.py LIBRARY_OR_OBJECT NAMES OPCODE [RARE]   lists the steady loops, to set a budget by
"""

from __future__ import annotations

import math
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from sass_flow import Listing

MOST_LIBRARY_BYTES = 48_000_000
MOST_KERNELS = 250

WAIT = "ACQBULK"  # for the kernel before
GLOBAL_ACCESS = r"(LDG?|STG?|LDGSTS|ATOMG?|REDG?|UTMA(LD|ST|RED)G|UBLK(CP|RED))\b"

# A pattern for mangled names, the oldest architecture that it is for, and opcodes that each must have.
EXPECTED = [
    (r"\dtinyI", 75, [r"STG\..*128"]),
    (r"\dtinyI", 80, [r"LDGSTS\..*128"]),
    (r"\dgemvI", 75, [r"LDG\..*128"]),
    (r"\dskinnyI", 80, [r"LDGSTS\..*128"]),
    (r"\dsimt", 75, [r"[FD]FMA", r"LDS\..*128", r"STG\..*128"]),
    (r"\dsimt", 80, [r"LDGSTS\..*128"]),
    (r"\dmma.*MmaF16", 75, [r"HMMA\.16\d+\.F32", "LDSM"]),
    (r"\dmma.*MmaI8", 75, ["IMMA", "LDSM"]),
    (r"\dmma", 80, [r"LDGSTS\..*128"]),
    (r"\dmma.*MmaBf16", 80, [r"HMMA\.16816\.F32\.BF16", "LDSM"]),
    (r"\dmma.*Tf32", 80, [r"HMMA\.1688\.F32\.TF32"]),
    (r"\dmma.*MmaF64", 80, ["DMMA", r"LDS\.128"]),
    (r"\dmma.*Fp8", 80, [r"HMMA\.16816\.F32"]),
    (r"\ddots", 75, [r"LDG\..*128", "SHFL"]),
    (r"\dsmall", 80, [r"LDGSTS\..*128", r"LDS\..*128", r"STG\..*128"]),
    (r"\dnarrow", 90, ["UTMALDG", ".GMMA", "UCGABAR_ARV"]),
    (r"\ddmma", 80, ["DMMA", r"LDGSTS\..*64"]),
    (r"\dflatI", 75, [r"STG\..*128"]),
    (r"\dflatI", 80, [r"HMMA\.16816\.F32", "LDSM", r"LDGSTS\..*128"]),
    (r"\dcodedI.*Half", 75, ["HMMA", r"LDS\..*128"]),
    (r"\dcodedI", 80, [r"HMMA\.16816\.F32", r"LDGSTS\..*128"]),
    (r"\dwiden_panel", 75, [r"STG\..*128"]),
    (r"\dconvert_panel", 75, [r"STG\..*128"]),
    (r"\dwgmma", 90, [r"UTMALDG\..*MULTICAST", "USETMAXREG", "STSM", "UTMASTG"]),
]


@dataclass
class LoopBudget:
    """Each innermost loop around `opcode` may have so many `instructions` for every `per` of that opcode.

    Instructions count whichever of the loop's branches they are on, unless it must pass the opcode `rare`.
    """

    names: str
    architecture: int
    opcode: str
    instructions: int
    per: int
    only_leanest: bool = False  # for a kernel whose other loops serve edges or rare options
    rare: str | None = None


# Only the branch for scales whose product is not a normal number has this.
EXTREME_SCALES = "FSEL"

LOOP_BUDGETS = [
    LoopBudget(r"\ddots.*ConfigIf", 90, r"LDG\..*128", 16, per=1),
    LoopBudget(r"\ddots.*(Half|BFloat16)", 90, r"LDG\..*128", 23, per=1),
    LoopBudget(r"\dsmall.*ILi32E", 90, "FFMA", 390, per=256, only_leanest=True),
    LoopBudget(r"\dsmall.*ILi64E", 90, "FFMA", 660, per=512, only_leanest=True),
    LoopBudget(r"\dsmall.*ILi128E", 90, "FFMA", 1220, per=1024, only_leanest=True),
    LoopBudget(r"\dnarrow.*KindE[02]", 90, "[HI]GMMA", 64, per=4),
    # These count the promotion twice, with scales and without.
    LoopBudget(r"\dnarrow.*KindE1ELi(16|32)E", 90, "QGMMA", 130, per=4, rare=EXTREME_SCALES),
    LoopBudget(r"\dnarrow.*KindE1ELi64E", 90, "QGMMA", 185, per=4, rare=EXTREME_SCALES),
    LoopBudget(r"\dnarrow.*KindE1ELi128E", 90, "QGMMA", 295, per=4, rare=EXTREME_SCALES),
    LoopBudget(r"\ddmmaI.*Large", 90, "DMMA", 310, per=32),
    LoopBudget(r"\ddmma_persistent", 90, "DMMA", 280, per=16),
    LoopBudget(r"\dflatI", 90, "HMMA", 24, per=8, only_leanest=True),
    LoopBudget(r"\dwgmma", 90, "UTMALDG", 12, per=1),
    LoopBudget(r"\dwgmma.*DirectSums.*ShapeILi[34]E", 90, "HGMMA", 64, per=4),
    LoopBudget(r"\dwgmma.*DirectSums.*ShapeILi5E", 90, "IGMMA", 64, per=4),
    LoopBudget(
        r"\dwgmma.*PromotedSums.*ELi256E", 90, "QGMMA", 236, per=8, only_leanest=True, rare=EXTREME_SCALES
    ),
    LoopBudget(r"\dwgmma.*PromotedSums", 90, "QGMMA", 145, per=4, only_leanest=True, rare=EXTREME_SCALES),
    LoopBudget(r"\dwgmma.*PromotedSums", 90, "QGMMA", 240, per=4, rare=EXTREME_SCALES),
    LoopBudget(r"\dwgmma.*TurnedSums", 90, "HGMMA", 64, per=4),
    LoopBudget(r"\dwgmma.*SplitSums", 90, "HGMMA", 300, per=12),
]

# The instructions that may be spent on widening, multiplying and scaling one 4-bit weight on sm_90, by A's
# type, the codes and the rows. Loading the step's codes, scales and rows comes on top.
WEIGHT_BUDGETS = {
    ("Half", "u4", 8): 2.1,
    ("Half", "u4", 16): 2.5,
    ("Half", "fp4", 8): 2.3,
    ("Half", "fp4", 16): 2.7,
    ("BFloat16", "u4", 8): 2.1,
    ("BFloat16", "u4", 16): 2.5,
    ("BFloat16", "fp4", 8): 2.55,
    ("BFloat16", "fp4", 16): 2.95,
}
WEIGHTS_IN_STEP = 128  # for each lane

# The kernels for products of a few microseconds, and how each first asks for an operand on sm_90.
FIRST_REQUESTS = [(r"\ddots", r"CCTL\..*PF2"), (r"\dsmall", r"CCTL\..*PF2"), (r"\dnarrow", "UTMAPF")]
MOST_INSTRUCTIONS_BEFORE_REQUEST = 100


@dataclass
class Kernel:
    name: str
    architecture: int
    opcodes: Counter[str]
    overlap_faults: list[str]
    section: str

    def count(self, pattern: str) -> int:
        return sum(times for opcode, times in self.opcodes.items() if re.match(pattern, opcode))

    def loop_sizes(self, pattern: str, rare: str | None = None) -> list[tuple[int, int]]:
        """How many instructions each steady loop has, and how many of them match."""
        return [
            (len(loop), sum(re.match(pattern, each.opcode) is not None for each in loop))
            for loop in Listing(self.section).steady_loops(pattern, rare)
        ]


def budget_fault(kernel: Kernel, budget: LoopBudget) -> str | None:
    sizes = kernel.loop_sizes(budget.opcode, budget.rare)
    if not sizes:
        return f"has no loop around {budget.opcode}"
    size, matches = (min if budget.only_leanest else max)(sizes, key=lambda each: each[0] / each[1])
    if size * budget.per <= budget.instructions * matches:
        return None
    return (
        f"loops over {size} instructions for {matches} {budget.opcode}, "
        f"and the budget is {budget.instructions} for {budget.per}"
    )


def instructions_per_weight(kernel: Kernel) -> dict[tuple[str, int], float]:
    """By codes and rows. A step is one stretch, whose way of widening tells which codes it is for."""
    costs = {}
    for stretch in Listing(kernel.section).stretches():
        count = Counter(each.mnemonic for each in stretch)
        pairs, rows = WEIGHTS_IN_STEP // 2, count["HMMA"] // 2
        if count["HADD2"] + count["HFMA2"] == pairs and count["LOP3"] >= pairs:
            costs["u4", rows] = len(stretch) / WEIGHTS_IN_STEP
        elif count["PRMT"] > pairs and count["HMMA"] > 0:
            costs["fp4", rows] = len(stretch) / WEIGHTS_IN_STEP
    return costs


def weight_faults_of(kernel: Kernel) -> list[str]:
    found = re.search(r"\dcodedINS_\d(Half|BFloat16)ELi16E", kernel.name)
    if found is None or kernel.architecture != 90:
        return []
    costs = instructions_per_weight(kernel)
    return [
        f"spends {costs.get((codes, rows))} instructions on a {codes} weight for {rows} rows, not {most}"
        for (type_of_a, codes, rows), most in WEIGHT_BUDGETS.items()
        if type_of_a == found[1] and costs.get((codes, rows), math.inf) > most
    ]


def latency_faults_of(kernel: Kernel) -> list[str]:
    """Why a kernel that must be quick to start would ask for its operands late."""
    request = next((opcode for names, opcode in FIRST_REQUESTS if re.search(names, kernel.name)), None)
    if request is None or kernel.architecture != 90:
        return []
    listing = Listing(kernel.section)
    faults = []
    distance = listing.distance_to(request)
    if distance is None or distance >= MOST_INSTRUCTIONS_BEFORE_REQUEST:
        faults.append(f"has no {request} in its first {MOST_INSTRUCTIONS_BEFORE_REQUEST} instructions")
    for loop in listing.steady_loops(r"LDG\..*128"):
        if re.search(r"FFMA .*LDG\.", " ".join(each.opcode for each in loop)):
            faults.append(f"uses a step's loads before it has issued them all, at {loop[0].address}")
    return faults


def overlap_faults_of(listing: Listing) -> list[str]:
    """Why the kernel must not start while the one before it runs."""
    early = listing.reachable_without(WAIT)
    rules = [
        (early, GLOBAL_ACCESS, "touches global memory before it waits"),
        (early, "EXIT", "ends without waiting, so the next kernel's wait would not cover the one before"),
        (listing.instructions, r"LDG\..*CONSTANT", "loads through the constant path, which no wait orders"),
    ]
    faults = []
    for instructions, pattern, fault in rules:
        if culprit := next((each for each in instructions if re.match(pattern, each.opcode)), None):
            faults.append(f"{fault}: {culprit.opcode} at {culprit.address}")
    return faults


def read_kernel(section: str, architecture: int) -> Kernel:
    listing = Listing(section)
    opcodes = Counter(instruction.opcode for instruction in listing.instructions)
    overlap_faults = overlap_faults_of(listing) if architecture >= 90 else []
    return Kernel(section.split(",", 1)[0], architecture, opcodes, overlap_faults, section)


def read_cubin(cubin: Path) -> list[Kernel]:
    architecture = int(re.findall(r"sm_(\d+)", cubin.name)[0])
    listing = subprocess.run(["nvdisasm", "--print-code", cubin], capture_output=True, text=True, check=True)
    sections = re.split(r"^\s*\.section\s+\.text\.", listing.stdout, flags=re.MULTILINE)[1:]
    return [read_kernel(section, architecture) for section in sections]


def read_library(library: Path) -> list[Kernel]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["cuobjdump", "--extract-elf", "all", library], cwd=folder, capture_output=True, check=True
        )
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return [kernel for kernels in pool.map(read_cubin, Path(folder).iterdir()) for kernel in kernels]


def register_faults(usage: str) -> list[str]:
    """wgmma's warps trade registers, and would wait for ever for any that the block was not given."""
    counts = re.findall(r"Function (\S*\dwgmmaI\S*):\s+REG:(\d+)", usage)
    if not counts and re.search(r"\dwgmmaI", usage):
        return ["cuobjdump gives no register counts for wgmma"]
    return [
        f"{name} has {count} registers, which is not all that its launch bounds allow"
        for name, count in counts
        if int(count) != (128 if re.search(r"ShapeILi\d+ELi64E", name) else 168)
    ]


def faults_of(kernels: list[Kernel]) -> list[str]:
    faults = []
    for kernel in kernels:
        if kernel.count("LDL|STL") > 0:
            faults.append(f"sm_{kernel.architecture} {kernel.name} uses local memory")
        if 0 < kernel.count(".GMMA") <= kernel.count(r"WARPGROUP\.DEPBAR"):
            faults.append(f"sm_{kernel.architecture} {kernel.name} waits after every wgmma")
        faults += [f"sm_{kernel.architecture} {kernel.name} {fault}" for fault in kernel.overlap_faults]
        faults += [f"sm_{kernel.architecture} {kernel.name} {fault}" for fault in latency_faults_of(kernel)]
        faults += [f"sm_{kernel.architecture} {kernel.name} {fault}" for fault in weight_faults_of(kernel)]
    newest = max(kernel.architecture for kernel in kernels)
    for names, oldest, opcodes in EXPECTED:
        matching = [k for k in kernels if k.architecture >= oldest and re.search(names, k.name)]
        if not matching and newest >= oldest:
            faults.append(f"no kernel matches {names}")
        faults += [
            f"sm_{kernel.architecture} {kernel.name} has no {opcode}"
            for kernel in matching
            for opcode in opcodes
            if kernel.count(opcode) == 0
        ]
    for budget in LOOP_BUDGETS:
        built = [kernel for kernel in kernels if kernel.architecture == budget.architecture]
        matching = [kernel for kernel in built if re.search(budget.names, kernel.name)]
        if built and not matching:
            faults.append(f"no kernel matches {budget.names}")
        faults += [
            f"sm_{kernel.architecture} {kernel.name} {fault}"
            for kernel in matching
            if (fault := budget_fault(kernel, budget))
        ]
    return faults


def list_loops(kernels: list[Kernel], names: str, opcode: str, rare: str | None = None) -> None:
    for kernel in kernels:
        if re.search(names, kernel.name):
            sizes = ", ".join(f"{size} for {matches}" for size, matches in kernel.loop_sizes(opcode, rare))
            print(f"sm_{kernel.architecture} {kernel.name}: {sizes}")


def main() -> int:
    library = Path(sys.argv[1]).resolve()
    kernels = read_library(library)
    if len(sys.argv) > 2:
        list_loops(kernels, *sys.argv[2:])
        return 0
    counts = Counter(kernel.architecture for kernel in kernels)
    size = library.stat().st_size
    print(
        f"{size / 1e6:.1f} MB;",
        ", ".join(f"{count} kernels for sm_{sm}" for sm, count in sorted(counts.items())),
    )
    usage = subprocess.check_output(["cuobjdump", "--dump-resource-usage", library], text=True)
    faults = faults_of(kernels) + register_faults(usage)
    if size > MOST_LIBRARY_BYTES or max(counts.values()) > MOST_KERNELS:
        faults.append(f"the budget is {MOST_LIBRARY_BYTES / 1e6:.0f} MB and {MOST_KERNELS} kernels")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
