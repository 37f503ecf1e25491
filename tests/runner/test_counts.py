"""Checks that scripts/run-tests counts each outcome as what it is. Its argument is sample.cpp's program."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

RUN_TESTS = Path(__file__).parents[2] / "scripts/run-tests"
SAMPLE = sys.argv.pop(1)
UNITTEST = """import unittest
class Sample(unittest.TestCase):
    def test_passes(self): pass
    def test_skips(self): self.skipTest('no such library')
unittest.main()"""


class Counts(unittest.TestCase):
    def check(self, commands, status, counts):
        with tempfile.TemporaryDirectory() as folder:
            tests = ""
            for number, command in enumerate(commands):
                tests += f"add_test(t{number} {' '.join(f'[[{word}]]' for word in command)})\n"
                tests += f"set_tests_properties(t{number} PROPERTIES SKIP_RETURN_CODE 77)\n"
            Path(folder, "CTestTestfile.cmake").write_text(tests)
            run = subprocess.run(
                [RUN_TESTS, folder], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )
        self.assertEqual(
            (run.returncode != 0, run.stdout.splitlines()[-1]), (status != 0, counts), run.stdout
        )
        self.assertNotIn("Passed", run.stdout)
        return run.stdout

    def test_skipped_cases_are_counted_and_listed(self):
        output = self.check([[SAMPLE, "-tc=good*"], ["true"]], 0, "2 passed, 0 failed, 2 skipped")
        self.assertIn("SKIPPED: t0: good: skips a part: no such device", output)

    def test_other_programs_can_skip(self):
        commands = [["sh", "-c", "exit 77"], ["echo", "SKIPPED: why"], [sys.executable, "-c", UNITTEST]]
        self.check(commands, 0, "1 passed, 0 failed, 3 skipped")

    def test_a_skip_does_not_hide_a_failure(self):
        self.assertIn("planted", self.check([[SAMPLE, "-tc=bad*"]], 1, "0 passed, 1 failed, 0 skipped"))

    def test_a_program_can_fail_outside_its_cases(self):
        self.check(
            [[SAMPLE, "-tc=late*"], ["false"], ["/no/such/program"]], 1, "1 passed, 3 failed, 0 skipped"
        )

    def test_running_nothing_fails(self):
        self.check([[SAMPLE, "-tc=misspelt"]], 1, "0 passed, 1 failed, 0 skipped")
        self.check([], 1, "0 passed, 0 failed, 0 skipped")


unittest.main()
