"""Rates the inner loops of CPU tiles with llvm-mca.

Usage: steady_loops.py arm|amx [FOLDER_OF_OBJECTS]; with no folder, it lists the objects that it needs.

A loop's rating is the time that its multiplying instructions need alone, over its whole time. It assumes
that every operand is in L1.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

LEAST_RATING = 0.9
ITERATIONS = 200


@dataclass(frozen=True)
class Tile:
    source: str
    function: str  # a pattern for its name, without namespaces
    instruction: str
    loops: tuple[int, ...]  # how many of that instruction each steady loop has
    cores: tuple[str, ...]

    @property
    def object(self) -> str:
        return f"{self.source}.cpp.o"


WITH_MMLA = ("neoverse-n2", "neoverse-v1", "neoverse-v2")
NEOVERSE = ("neoverse-n1", *WITH_MMLA)
WITH_AMX = ("sapphirerapids",)

# An outer tile has a loop for an A with adjacent rows, and one that takes two adjacent terms.
TILES = {
    "arm": [
        Tile("outer_f32", r"^OuterTile<.*WholeVectors<float, 3>, 8>::run\(", "fmla", (24, 48), NEOVERSE),
        Tile("outer_f64", r"^OuterTile<.*WholeVectors<double, 3>, 8>::run\(", "fmla", (24, 48), NEOVERSE),
        Tile("integer_dots", r"^OuterTile<.*Extended.*, 3>, 8>::run\(", "sdot", (24, 48), NEOVERSE),
        Tile("mmla_packed", r"ByteSquares.*sum_in<8, 3>", "smmla", (24,), WITH_MMLA),
        Tile("mmla_packed", r"BFloatSquares.*sum_in<8, 3>", "bfmmla", (24,), WITH_MMLA),
        Tile("weights_floats", r"^WeightTile<\w+, ReadyCells, 6, 1,", "fmla", (96,), NEOVERSE),
        Tile("weights_integers", r"^WeightTile<.*Extended.*ReadyCells, 6, 1,", "sdot", (96,), NEOVERSE),
        Tile("mmla_weights", r"ByteSquares.*add_panel<6>", "smmla", (24,), WITH_MMLA),
        Tile("mmla_weights", r"BFloatSquares.*add_panel<6>", "bfmmla", (24,), WITH_MMLA),
    ],
    "amx": [
        Tile("amx_packed", r"SignedBytes.*sum_in<true, true>", "tdpbssd", (4,), WITH_AMX),
        Tile("amx_packed", r"BFloats.*sum_in<true, true>", "tdpbf16ps", (4,), WITH_AMX),
        Tile("amx_weights", r"MixedBytes.*add_band<true>", "tdpbsud", (4,), WITH_AMX),
        Tile("amx_weights", r"BFloats.*add_band<true>", "tdpbf16ps", (4,), WITH_AMX),
    ],
}

NAMESPACE = re.compile(r"(?:bmm|cpu|neon|avx512|amx|\(anonymous namespace\))::")
BRANCH = re.compile(r"^(?:b|b\.\w+|[ct]bn?z|j\w+)\s.*?(0x[0-9a-f]+)$")
STACK = re.compile(r"\[(?:sp|x29)\b|\(%rsp|-\w+\(%rbp\)")

Code = list[tuple[int, str]]  # addresses and instructions


def read_functions(listing: str) -> dict[str, Code]:
    functions: dict[str, Code] = {}
    code: Code = []
    for line in listing.splitlines():
        if title := re.match(r"[0-9a-f]+ <(.*)>:$", line):
            code = functions.setdefault(NAMESPACE.sub("", title[1]), [])
        elif instruction := re.match(r"\s*([0-9a-f]+):\s+(.*?)(?: <.*|\s+(?://|# ).*)?$", line):
            code.append((int(instruction[1], 16), instruction[2].replace("\t", " ")))
    return functions


def inner_loops(code: Code) -> Iterator[list[str]]:
    """Each run of instructions whose only branch is its last, and goes back to its first."""
    for end, instruction in code:
        if branch := BRANCH.match(instruction):
            body = [text for address, text in code if int(branch[1], 16) <= address < end]
            if body and not any(BRANCH.match(text) for text in body):
                yield [*body, instruction.removesuffix(branch[1]) + "again"]


def without_amx(instruction: str) -> list[str]:
    """llvm-mca has no times for AMX, so vector instructions stand in for it.

    A product holds one port for 16 cycles, and delays the next on its sums by 48. A load holds the three
    loading ports for 8 cycles, which is 16 lines at two in a cycle.
    """
    if load := re.match(r"tileloadd (.*), %tmm(\d)", instruction):
        return [f"vmovups {load[1]}, %zmm2{load[2]}"] * 24
    if product := re.match(r"tdp\w+ %tmm(\d), %tmm(\d), %tmm(\d)", instruction):
        b, a, sums = (f"%zmm2{number}" for number in product.groups())
        return [f"vpermt2d {b}, {a}, {sums}"] * 16
    return [instruction]


def simulate(instructions: list[str], core: str, figure: str) -> float:
    triple = "x86_64" if core in WITH_AMX else "aarch64"
    lines = [line for instruction in instructions for line in without_amx(instruction)]
    command = ["llvm-mca-19", f"-mtriple={triple}", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    text = "\n".join(["again:", *lines, ""])
    report = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout
    return float(re.findall(rf"^{figure}:\s+(\S+)", report, re.MULTILINE)[0])


def rating(loop: list[str], products: list[str], core: str) -> float:
    peak = simulate(products, core, "Block RThroughput")
    return peak * ITERATIONS / simulate(loop, core, "Total Cycles")


def faults_of(tile: Tile, functions: dict[str, Code]) -> Iterator[str]:
    loops = [
        (loop, [text for text in loop if text.startswith(tile.instruction + " ")])
        for name, code in functions.items()
        if re.search(tile.function, name)
        for loop in inner_loops(code)
    ]
    for count in tile.loops:
        title = f"{tile.source}, {count} {tile.instruction}"
        steady = [(loop, products) for loop, products in loops if len(products) == count]
        if not steady:
            yield f"{title}: there is no such loop"
        for loop, products in steady:
            ratings = {core: rating(loop, products, core) for core in tile.cores}
            print(f"{title}: " + ", ".join(f"{core} {share:.0%}" for core, share in ratings.items()))
            yield from (f"{title}: spills in `{text}`" for text in loop if STACK.search(text))
            for core, share in ratings.items():
                if share < LEAST_RATING:
                    yield f"{title}: has {share:.1%} of the peak of {core}, and needs {LEAST_RATING:.0%}"


def main() -> int:
    unit, *folder = sys.argv[1:]
    if not folder:
        print(*sorted({tile.object for tile in TILES[unit]}), sep="\n")
        return 0
    faults: list[str] = []
    for tile in TILES[unit]:
        command = ["llvm-objdump-19", "--disassemble", "--demangle", "--no-show-raw-insn"]
        path = Path(*folder, tile.object)
        listing = subprocess.run([*command, str(path)], stdout=subprocess.PIPE, text=True, check=True).stdout
        faults += faults_of(tile, read_functions(listing))
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
