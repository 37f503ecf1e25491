"""Shows that the checks of machine code can fail. scripts/check-machine-code runs this first."""

import sys
import unittest
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "scripts/lib"))
from machine_code import LoopBudget, budget_fault, latency_faults_of, read_kernel, register_faults

LOAD = "LDG.E R0, desc[UR4][R2.64]"


def kernel_of(*lines):
    text = "".join(
        f"{line}\n" if line.endswith(":") else f"        /*{16 * at:04x}*/     {line} ;\n"
        for at, line in enumerate(lines)
    )
    return read_kernel(f"kernel,\n{text}", 90)


def faults(*lines):
    return " ".join(kernel_of(*lines).overlap_faults)


class Registers(unittest.TestCase):
    def test_a_wgmma_block_must_have_all_that_it_trades(self):
        usage = " Function _ZN4cuda5wgmmaI10WgmmaShapeILi3ELi128ELi256E:\n  REG:{} STACK:0"
        self.assertEqual(register_faults(usage.format(168)), [])
        self.assertIn("160 registers", register_faults(usage.format(160))[0])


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


def loop(label, *body):
    return [f"{label}:", *body, f"@P0 BRA `({label})"]


class SteadyLoops(unittest.TestCase):
    def test_only_the_innermost_loop_with_the_opcode_counts(self):
        spin = loop(".L_x_2", "SYNCS P0")
        nest = loop(".L_x_0", "HMMA R0", *loop(".L_x_1", *spin, "HMMA R0", "HMMA R4"), "STG R0")
        self.assertEqual(kernel_of("NOP", *nest, "EXIT").loop_sizes("HMMA"), [(5, 2)])

    def test_a_branch_that_lies_outside_the_loop_counts_and_is_no_loop_itself(self):
        body = loop(".L_x_0", "@P1 BRA `(.L_x_2)", ".L_x_1:", "HMMA R0")
        aside = [".L_x_2:", "NOP", "BRA `(.L_x_1)"]
        self.assertEqual(kernel_of("NOP", *body, "HMMA R0", "EXIT", *aside).loop_sizes("HMMA"), [(5, 1)])

    def test_every_loop_must_keep_the_budget_unless_one_is_enough(self):
        kernel = kernel_of(*loop(".L_x_0", "HMMA R0", "HMMA R4"), *loop(".L_x_1", "HMMA R0", "NOP"), "EXIT")
        self.assertIsNone(budget_fault(kernel, LoopBudget("", 90, "HMMA", 6, per=2)))
        self.assertIn("3 instructions for 1 HMMA", budget_fault(kernel, LoopBudget("", 90, "HMMA", 5, per=2)))
        self.assertIsNone(budget_fault(kernel, LoopBudget("", 90, "HMMA", 3, per=2, only_leanest=True)))
        self.assertIsNotNone(budget_fault(kernel, LoopBudget("", 90, "HMMA", 2, per=2, only_leanest=True)))

    def test_a_rare_branch_can_be_left_out(self):
        body = loop(".L_x_0", "HMMA R0", "@P1 BRA `(.L_x_1)", "NOP", "FSEL R0", "NOP", ".L_x_1:")
        kernel = kernel_of("NOP", *body, "EXIT")
        self.assertEqual(kernel.loop_sizes("HMMA"), [(6, 1)])
        self.assertEqual(kernel.loop_sizes("HMMA", rare="FSEL"), [(3, 1)])
        unavoidable = kernel_of("NOP", *loop(".L_x_0", "HMMA R0", "FSEL R0"), "EXIT")
        self.assertEqual(unavoidable.loop_sizes("HMMA", rare="FSEL"), [(3, 1)])

    def test_a_kernel_without_the_loop_fails(self):
        self.assertIn("no loop", budget_fault(kernel_of("HMMA R0", "EXIT"), LoopBudget("", 90, "HMMA", 9, 1)))


class Latency(unittest.TestCase):
    @staticmethod
    def faults(*lines):
        return " ".join(latency_faults_of(replace(kernel_of(*lines, "EXIT"), name="4dots")))

    def test_a_late_or_missing_request_fails(self):
        self.assertEqual(self.faults(*["NOP"] * 99, "CCTL.E.PF2 [R2]"), "")
        self.assertIn("first 100", self.faults(*["NOP"] * 100, "CCTL.E.PF2 [R2]"))
        self.assertIn("first 100", self.faults("NOP"))

    def test_another_warps_branch_does_not_count(self):
        self.assertEqual(self.faults("@P0 BRA `(.L_x_0)", *["NOP"] * 100, ".L_x_0:", "CCTL.E.PF2 [R2]"), "")

    def test_a_load_after_the_first_use_fails(self):
        start, load = "CCTL.E.PF2 [R2]", "LDG.E.128 R4, [R2.64]"
        self.assertEqual(self.faults(start, *loop(".L_x_0", load, load, "FFMA R0")), "")
        self.assertIn("issued them all", self.faults(start, *loop(".L_x_0", load, "FFMA R0", load)))


if __name__ == "__main__":
    unittest.main()
