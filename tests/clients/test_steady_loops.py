"""Shows that the check of the CPU's steady loops can fail. scripts/check-instruction-sets runs this first."""

import contextlib
import io
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "scripts/lib"))
from steady_loops import Tile, faults_of, read_functions

DOTS = [f"sdot\tv{sums}.4s, v30.16b, v31.16b" for sums in range(24)]
LOADS = [f"tileloadd\t(%rax,%rcx), %tmm{tile}" for tile in range(4, 8)]


def faults(tile, *lines):
    code = "".join(f"  {16 + 4 * at:x}:\t{line}\n" for at, line in enumerate(lines))
    with contextlib.redirect_stdout(io.StringIO()):
        return " ".join(faults_of(tile, read_functions(f"0010 <bmm::cpu::tile()>:\n{code}")))


def arm_faults(*body):
    tile = Tile("", "^tile", "sdot", (24,), ("neoverse-v2",))
    return faults(tile, *body, "b.ne\t0x10 <bmm::cpu::tile()>")


def amx_faults(sums, *others):
    tile = Tile("", "^tile", "tdpbssd", (4,), ("sapphirerapids",))
    products = [f"tdpbssd\t%tmm6, %tmm4, %tmm{each}" for each in sums]
    return faults(tile, *LOADS, *products, *others, "jne\t0x10 <bmm::cpu::tile()>")


class Arm(unittest.TestCase):
    def test_dots_and_loads_pass(self):
        self.assertEqual(arm_faults("ldp\tq30, q31, [x0]", *DOTS), "")

    def test_broadcasts_take_the_time_of_dots(self):
        self.assertIn("of the peak", arm_faults(*["dup\tv29.4s, v28.s[0]"] * 8, *DOTS))

    def test_a_spill_fails_even_if_it_is_hidden(self):
        self.assertIn("spills", arm_faults("ldr\tq30, [sp, #0x10]", *DOTS))

    def test_the_loop_must_be_found(self):
        self.assertIn("no such loop", arm_faults(*DOTS[1:]))
        self.assertIn("no such loop", arm_faults("cbz\tx0, 0x800 <other>", *DOTS))


class Amx(unittest.TestCase):
    def test_four_sums_pass(self):
        self.assertEqual(amx_faults([0, 1, 2, 3]), "")

    def test_products_must_not_wait_for_each_other(self):
        self.assertIn("of the peak", amx_faults([0, 0, 1, 1]))

    def test_loads_must_keep_up(self):
        self.assertIn("of the peak", amx_faults([0, 1, 2, 3], *LOADS, *LOADS))

    def test_a_spill_fails(self):
        self.assertIn("spills", amx_faults([0, 1, 2, 3], "movq\t0x8(%rsp), %rdx"))


if __name__ == "__main__":
    unittest.main()
