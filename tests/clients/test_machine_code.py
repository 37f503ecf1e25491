"""Shows that the check of dependent launch can fail. scripts/check-machine-code runs this first."""

import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "scripts/lib"))
from machine_code import read_kernel

LOAD = "LDG.E R0, desc[UR4][R2.64]"


def faults(*lines):
    text = "".join(
        f"{line}\n" if line.endswith(":") else f"        /*{16 * at:04x}*/     {line} ;\n"
        for at, line in enumerate(lines)
    )
    return " ".join(read_kernel(f"kernel,\n{text}", 90).overlap_faults)


class DependentLaunch(unittest.TestCase):
    def test_a_wait_on_every_path_passes(self):
        self.assertEqual(faults("LDS R0, [R1]", "LDGDEPBAR", "ACQBULK", LOAD, "EXIT"), "")
        branches = ["@P0 BRA `(.L_x_1)", "ACQBULK", LOAD, ".L_x_1:", "ACQBULK", LOAD, "EXIT"]
        self.assertEqual(faults(*branches), "")

    def test_a_load_that_is_listed_first_but_runs_later_passes(self):
        late = ["BRA `(.L_x_2)", ".L_x_1:", LOAD, "EXIT", ".L_x_2:", "ACQBULK", "BRA `(.L_x_1)"]
        self.assertEqual(faults(*late), "")

    def test_any_way_around_the_wait_fails(self):
        for jump in [
            "@P0 BRA `(.L_x_1)",
            "BRA `(.L_x_1)",
            "BRA.DIV UR4, `(.L_x_1)",
            "@!P0 BRA !P1, `(.L_x_1)",
            "CALL.REL.NOINC `(.L_x_1)",
            'BRX R4 -0x10 (*"BRANCH_TARGETS .L_x_0,.L_x_1"*)',
        ]:
            with self.subTest(jump):
                found = faults(jump, ".L_x_0:", "ACQBULK", ".L_x_1:", LOAD, "ACQBULK", "EXIT")
                self.assertIn("before it waits: LDG.E at 0040", found)

    def test_a_branch_that_is_not_taken_is_followed(self):
        for jump in ["@P0 BRA `(.L_x_1)", "BRA.DIV UR4, `(.L_x_1)", "CALL.REL.NOINC `(.L_x_1)"]:
            with self.subTest(jump):
                self.assertIn("before it waits", faults(jump, LOAD, ".L_x_1:", "ACQBULK", "EXIT"))

    def test_a_guarded_wait_is_none(self):
        self.assertIn("before it waits", faults("@P0 ACQBULK", LOAD, "ACQBULK", "EXIT"))

    def test_every_kind_of_access_counts(self):
        for opcode in ["STG.E", "LD.E", "ST", "LDGSTS.E.128", "ATOMG.E.ADD", "REDG.E.ADD", "UTMALDG.3D"]:
            with self.subTest(opcode):
                self.assertIn(opcode, faults(f"{opcode} R0", "ACQBULK", "EXIT"))

    def test_ending_without_a_wait_fails(self):
        self.assertIn("ends without waiting", faults("@P0 EXIT", "ACQBULK", "EXIT"))

    def test_a_constant_load_fails_anywhere(self):
        self.assertIn("constant path", faults("ACQBULK", "LDG.E.128.CONSTANT R0, [R2.64]", "EXIT"))

    def test_a_jump_that_cannot_be_followed_is_an_error(self):
        self.assertRaises(ValueError, faults, "BRX R4 -0x10", "ACQBULK", "EXIT")


if __name__ == "__main__":
    unittest.main()
