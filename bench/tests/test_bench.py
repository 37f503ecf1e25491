"""Tests of bmm-bench.

CTest sets BENCH to the program, LIBRARY to its libbmm, and FAULTY_PREFIX to where faulty.c was built.
"""

from __future__ import annotations

import json
import math
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any, NamedTuple

# Between them, these use every word of the grammar.
EVERY_KIND = [
    "3x5x7x9 f64 TN misaligned",
    "3x5x7x9 c64 TT",
    "3x5x1x9 c128 NN share-a",
    "2x3x8x8x16 f16 NT share-b interleave-c",
    "2x8x8x16 bf16 c=f32 NN",
    "2x8x8x16 f32 NN invariant",
    "8x8x16 i8 NT",
    "8x8x16 u8 b=i8 NN",
    "2x9x33 bf16 b=u8 NT scale-b",
    "8x8x16 e4m3 NT",
    "8x8x16 e5m2 c=e4m3 NT",
    "2x9x33 f32 b=i8 NT bias-relu scale-b",
    "2x9x8x7 f16 NT bias-gelu addend",
    "9x8x7 bf16 NN gelu-tanh",
    "9x8x7 f64 TN bias-silu",
    "9x8x7 c64 NN bias addend",
    "2x9x8x16 i8 c=f32 NT relu scale-a scale-b",
    "2x8x8x16 e4m3 NT scale-tensor",
    "4x130x144 e4m3 NT scale-block",
    "3x3x8x144 e4m3 NT scale-block ragged",
    "2x130x144 bf16 b=i8 NT scale-block",
    "8x8x16 f32 NN tf32",
    "8x8x16 f32 NN tf32x3",
    "2x9x8x7 f32 NN bias-c",
    "2x9x8x7 c64 NT addend-c",
    "2x9x8x7 i8 NT bias-c addend-c",
    "2x3x9x8x7 f16 TN one-buffer",
    "3x5x1x9 f32 NT one-buffer",
    "2x3x4x5 f32 NN overlap",
    "9x8x7 bf16 TN misaligned overlap",
    "2x9x8x7 f32 NT tiny-alpha",
    "4x4x4 f32 NN tensors",
    "4x4x4 f32 NN plan",
    "2x9x8x7 f16 NT bias addend plan",
    "2x9x8x7 f32 NN addend-c plan",
    "9x4x5x6 f32 NT one-buffer pointers",
    "9x4x5x6 f64 TN shuffled",
    "2x3x4x5x6 bf16 NN share-b bias-relu shuffled",
    "4x6x8x8 f32 TN ragged",
    "9x2x8x8 bf16 NN skewed",
    "12x9x9x9 f64 NT grouped",
    "9x4x3x5 f32 NN grouped even",
    "4x6x8x8 f32 NN ragged-k",
    "2x3x4x5 f32 NN zero-alpha",
    "2x3x4x5 f16 NN trans-c padded",
    "9x3x4x5 f32 NN inner-a inner-b inner-c",
    "2x3x4x5 f64 NN spaced-a spaced-b spaced-c",
    "2x3x3x4x5 f32 NN reduce",
    "2x16x64 f16 b=i8 NT scale-32",
    "2x16x64 f16 NT packed",
    "2x3x4x4 f32 c=bf16 TN copy",
]


class Trial(NamedTuple):
    name: str
    pieces: int
    microseconds: float | None


class Swept(NamedTuple):
    shape: str
    key: str
    chosen: list[Trial]
    kernels: list[Trial]
    peers: list[Trial]


def read_sweep(text: str) -> list[Swept]:
    """Reads the format as docs/benchmark.md describes it."""
    names: dict[str, str] = {}
    shapes = []

    def trial(word: str) -> Trial:
        parts = re.fullmatch(r"(\d+)(?:/(\d+))?(?:w\d+)?(?:[=~]([\d.]+)|!)", word)
        assert parts, word
        return Trial(names[parts[1]], int(parts[2] or 1), float(parts[3]) if parts[3] else None)

    for line in text.splitlines():
        if name := re.fullmatch(r"# name (\d+): (.*)", line):
            names[name[1]] = name[2]
        elif not line.startswith("#"):
            shape, rest = line.split(" # ")
            key, *lists = rest.split("|")
            shapes.append(
                Swept(shape, key.strip(), *([trial(word) for word in part.split()] for part in lists))
            )
    return shapes


class BenchTest(unittest.TestCase):
    common: tuple[str, ...] = ()

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def bench(self, *arguments: str, status: int = 0, **variables: str) -> str:
        """Returns all that the program printed."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("BMM_")}
        done = subprocess.run(
            [os.environ["BENCH"], *self.common, *arguments],
            cwd=self.folder,
            env=inherited | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout)
        return done.stdout

    def runs(self, *arguments: str, seconds: str = "0", status: int = 0, **variables: str) -> Any:
        self.bench("--json=out.json", f"--seconds={seconds}", *arguments, status=status, **variables)
        return json.loads((self.folder / "out.json").read_text())["runs"]

    def shapes(self, *arguments: str) -> Any:
        return self.runs(*arguments)[0]["regimes"][0]["shapes"]

    def check_every_kind(self) -> None:
        shapes = self.shapes(*EVERY_KIND)
        self.assertEqual([shape["shape"] for shape in shapes], EVERY_KIND)
        for shape in shapes:
            self.assertIn("libbmm", shape["timings"], shape)
            self.assertEqual(shape["notes"] + shape["faults"], [], shape)

    def check_beside(self) -> None:
        shutil.copy(os.environ["LIBRARY"], self.folder / "libbmm.so.1")
        (run,) = self.runs("--beside=libbmm.so.1", "--no-peers", *EVERY_KIND)
        self.assertRegex(run["beside"], r"libbmm \d+\.\d+\.\d+ in libbmm.so.1")
        (regime,) = run["regimes"]
        for shape in regime["shapes"]:
            ours, other = shape["timings"]["libbmm"], shape["timings"]["beside"]
            self.assertEqual(shape["notes"] + shape["faults"], [], shape)
            self.assertEqual(ours["method"], other["method"])
            self.assertAlmostEqual(shape["beside_ratio"] * ours["seconds"] / other["seconds"], 1)
            self.assertIsNone(shape["ratio"])
        mean = math.prod(shape["beside_ratio"] for shape in regime["shapes"]) ** (1 / len(EVERY_KIND))
        self.assertAlmostEqual(regime["beside_ratio"], mean)

    def sweep(self, *arguments: str, status: int = 0, **variables: str) -> list[Swept]:
        """Returns every shape that the file then holds."""
        self.bench("--sweep=sweep.txt", *arguments, status=status, **variables)
        return read_sweep((self.folder / "sweep.txt").read_text())

    def check_sweep(self, scale: str) -> list[Swept]:
        shapes = self.sweep("--sweep-shapes=24", f"--sweep-scale={scale}")
        self.assertEqual(len(shapes), 24)
        for shape in shapes:
            (chosen,) = shape.chosen
            self.assertNotEqual(shape.key, "")
            self.assertIn(chosen.name, [trial.name for trial in shape.kernels], shape)
            self.assertTrue(
                all(trial.microseconds for trial in [chosen, *shape.kernels, *shape.peers]), shape
            )
        return shapes

    def check_tuning(self) -> None:
        tuned = self.shapes("--tune", "--tuning-file=tuning.json", "4x16x16x16")[0]
        (entries,) = json.loads((self.folder / "tuning.json").read_text())["devices"].values()
        kernel = tuned["timings"]["libbmm"]["method"]
        self.assertEqual([entry["kernel"] for entry in entries.values()], [kernel])
        self.assertIn(f"kernel: {kernel}", self.bench("--explain", "--tuning-file=tuning.json", "4x16x16x16"))


class OnCpu(BenchTest):
    common = ("--device=cpu",)

    def test_every_kind_of_shape_is_checked_and_timed(self) -> None:
        self.check_every_kind()

    def test_tuning_writes_the_kernel_that_then_runs(self) -> None:
        self.check_tuning()

    def test_another_build_runs_every_kind_of_shape(self) -> None:
        self.check_beside()

    def test_the_search_for_cliffs_prints_shapes_that_run_again(self) -> None:
        text = self.bench("--threads=1", "--cliffs=12", "--cliffs-shown=3", "--seed=5")
        self.assertRegex(text, r"Of 12 calls, [\d.]+% are within 2 times their bound")
        drawn = re.findall(r"drawn +([\d.]+) +[\d.]+ +[\d.]+ +'(.*)'", text)
        ratios, shapes = [float(ratio) for ratio, _ in drawn], [shape for _, shape in drawn]
        self.assertEqual(len(drawn), 3)
        self.assertEqual(ratios, sorted(ratios, reverse=True))
        again = self.bench("--threads=1", "--cliffs=1", *shapes)
        self.assertEqual(re.findall(r"given .*'(.*)'", again), shapes)

    def test_a_wrong_product_fails_the_search_for_cliffs(self) -> None:
        faulty = f"{os.environ['FAULTY_PREFIX']}/lib/libopenblas.so.0"
        text = self.bench(
            "--cliffs=1", "4x4x4", status=1, LD_PRELOAD=faulty, ASAN_OPTIONS="verify_asan_link_order=0"
        )
        self.assertIn("FAILED: '4x4x4 f32 NN': wrong result", text)

    def test_the_callers_loop_is_timed_beside_the_pool(self) -> None:
        (run,) = self.runs("--callers-loop", "--threads=2", "--no-peers", "200x200x200")
        self.assertIn("parallel loop", run["beside"])
        (shape,) = run["regimes"][0]["shapes"]
        self.assertEqual(shape["notes"] + shape["faults"], [], shape)
        self.assertEqual(shape["timings"]["libbmm"]["method"], shape["timings"]["beside"]["method"])
        self.assertIn("--callers-loop", self.bench("--callers-loop", "--layers", status=2))

    def test_a_sweep_goes_on_where_it_stopped_and_its_file_lists_shapes(self) -> None:
        whole = [shape.shape for shape in self.check_sweep("1e-3")]
        self.assertEqual([shape["shape"] for shape in self.shapes("--no-peers", "--file=sweep.txt")], whole)
        (self.folder / "sweep.txt").unlink()
        same = ("--no-peers", "--sweep-shapes=4", "--sweep-scale=1e-3")
        self.assertIn("--sweep-from 1 goes on", self.bench("--sweep=sweep.txt", "--sweep-seconds=0", *same))
        self.assertEqual([shape.shape for shape in self.sweep("--sweep-from=1", *same)], whole[:4])
        self.assertNotEqual([shape.shape for shape in self.sweep("--seed=2", *same)[4:]], whole[:4])

    def test_calibration_saves_a_record_that_dispatch_then_follows(self) -> None:
        tuning = self.folder / "tuning.json"
        self.bench("--tune", "--seconds=0", "--no-peers", "--tuning-file=tuning.json", "9x9x9")
        entries = json.loads(tuning.read_text())["devices"]
        small = ("--sweep-shapes=100", "--sweep-scale=1e-3")
        printed = self.bench("--calibrate", "--tuning-file=tuning.json", *small)
        self.assertRegex(printed, r"by the record: [01]\.\d+ of the best kernel's speed")
        saved = json.loads(tuning.read_text())
        self.assertEqual((saved["format"], saved["devices"]), (1, entries))

        (record,) = saved["machines"].values()
        record["rules"]["generic_f32"] = ["x0.001", "x0.001"]
        tuning.write_text(json.dumps(saved))
        self.assertIn("chose generic_f32", self.bench("--explain", "--tuning-file=tuning.json", "70x80x90"))

    def test_calibration_on_too_few_shapes_saves_nothing(self) -> None:
        few = ("--sweep-shapes=3", "--sweep-scale=1e-3")
        self.assertIn("too few", self.bench("--calibrate", "--tuning-file=tuning.json", *few, status=1))
        saved = self.folder / "tuning.json"
        self.assertFalse(saved.exists() and json.loads(saved.read_text()).get("machines"))

    def test_a_sweep_records_wrong_results_and_goes_on(self) -> None:
        faulty = f"{os.environ['FAULTY_PREFIX']}/lib/libopenblas.so.0"
        broken_own = {"LD_PRELOAD": faulty, "ASAN_OPTIONS": "verify_asan_link_order=0"}
        wrong, right = self.sweep("--no-peers", "4x4x4", "2x4x4x4", status=1, **broken_own)
        self.assertIsNone(wrong.chosen[0].microseconds)
        self.assertTrue(all(trial.microseconds for trial in wrong.kernels + right.chosen))
        self.assertRegex((self.folder / "sweep.txt").read_text(), "# fault: .*wrong result")

    def test_a_sweep_leaves_other_files_alone(self) -> None:
        (self.folder / "notes").write_text("2x3x4")
        self.assertIn("not a sweep's file", self.bench("--sweep=notes", "2x3x4", status=2))
        self.assertEqual((self.folder / "notes").read_text(), "2x3x4")

    def test_each_build_runs_its_own_code(self) -> None:
        shutil.copy(os.environ["LIBRARY"], self.folder / "libbmm.so.1")
        faulty = f"{os.environ['FAULTY_PREFIX']}/lib/libopenblas.so.0"
        broken_own = {"LD_PRELOAD": faulty, "ASAN_OPTIONS": "verify_asan_link_order=0"}
        (run,) = self.runs("--beside=libbmm.so.1", "--no-peers", "4x4x4", seconds="0", status=1, **broken_own)
        (shape,) = run["regimes"][0]["shapes"]
        self.assertEqual((len(shape["faults"]), shape["notes"]), (1, []))
        self.assertIn("no bmm_version", self.bench(f"--beside={faulty}", "4x4x4", status=2))

    def test_the_bench_and_the_library_read_variables_alike(self) -> None:
        for value in ("tuning.json\r", " tuning.json\r\n", '"tuning.json"'):
            with self.subTest(value):
                self.bench("--tune", "--seconds=0", "--no-peers", "9x9x9", BMM_TUNING_FILE=value)
                self.assertEqual([path.name for path in self.folder.iterdir()], ["tuning.json"])
                self.assertIn("tuning found it", self.bench("--explain", "9x9x9", BMM_TUNING_FILE=value))
                (self.folder / "tuning.json").unlink()
        (run,) = self.runs("4x4x4", BMM_PEERS=os.environ["FAULTY_PREFIX"] + "\r")
        self.assertEqual(run["peers"]["OpenBLAS"]["detail"], "faulty")
        self.assertIn("BMM_PEERS", self.bench("4x4x4", status=2, BMM_PEERS="absent"))

    def test_json_is_written_through_links_and_keeps_its_file(self) -> None:
        target, link = self.folder / "target", self.folder / "out.json"
        for make_link in (os.symlink, os.link):
            target.write_text("longer than the results" * 1000)
            target.chmod(0o640)
            make_link(target, link)
            self.assertEqual(self.shapes("--no-peers", "2x3x4")[0]["k"], 4)
            self.assertTrue(link.samefile(target))
            self.assertEqual(target.stat().st_mode & 0o777, 0o640)
            link.unlink()
        target.unlink()
        link.symlink_to(target)
        self.shapes("--no-peers", "2x3x4")
        self.assertTrue(link.is_symlink() and target.is_file())

    def test_a_pipe_gets_one_document(self) -> None:
        arguments = ("--seconds=0", "--no-peers", "--threads=1,2", "--regime=call", "2x3x4")
        pipe = self.folder / "pipe"
        os.mkfifo(pipe)
        with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
            self.bench("--json=pipe", *arguments)
            self.assertEqual([len(run["regimes"]) for run in json.load(reader)["runs"]], [2, 2])
        self.assertTrue(pipe.is_fifo())
        (self.folder / "stdout").symlink_to("/proc/self/fd/1")
        for name in ("-", "stdout"):
            command = [os.environ["BENCH"], *self.common, "--json", name, *arguments]
            done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=True)
            self.assertEqual(len(json.loads(done.stdout)["runs"]), 2)
            self.assertIn("Geometric means", done.stderr)

    def test_json_does_not_overwrite_an_input(self) -> None:
        (self.folder / "input").write_text("2x3x4")
        for option in ("--file", "--tuning-file"):
            self.assertIn("would overwrite input", self.bench(f"{option}=input", "--json=./input", status=2))
        self.assertEqual((self.folder / "input").read_text(), "2x3x4")
        self.assertIn("would overwrite new", self.bench("--tuning-file=new", "--json=./new", status=2))

    def test_shapes_are_read_as_people_type_them(self) -> None:
        expected = {
            "16x32x8 b=i8 f16": "16x32x8 f16 b=i8 NN",
            "16x32x8 c=f32 a=bf16 f16": "16x32x8 bf16 b=f16 c=f32 NN",
            "16X32X8 BF16 nt": "16x32x8 bf16 NT",
            "16\u00d732\u00d78 fp16 B=int8": "16x32x8 f16 b=i8 NN",
            "2 x 16 \u00d7 32* 8\u00a0float64 Share_B": "2x16x32x8 f64 NN share-b",
            "16x32x8 b = float8_e4m3fn half f16 VS 2x2x2": "16x32x8 f16 b=e4m3 NN",
            "16x32x8 TF32X3": "16x32x8 f32 NN tf32x3",
        }
        self.assertEqual([shape["shape"] for shape in self.shapes(*expected)], list(expected.values()))

    def test_every_kind_of_line_end_ends_a_comment(self) -> None:
        for end in ("\r", "\r\n", "\r\r\n", "\v", "\f", "\x85", "\u2028", "\u2029"):
            with self.subTest(end):
                (self.folder / "shapes").write_bytes(end.join(["1x2x3 # one", "# two", "4x5x6"]).encode())
                self.assertEqual([shape["k"] for shape in self.shapes("--no-peers", "--file=shapes")], [3, 6])

    def test_a_file_that_is_no_list_of_shapes_is_refused_briefly(self) -> None:
        for content, expected in (
            ("# note\n2x3x4\n".encode("utf-16"), "UTF-16"),
            (b"word\n" * 100000, "shapes:20: size 'word'"),
            (b"y" * 1000000, "shapes:1: size 'yyy"),
            (b"2x3x4" + b"\n" * 2**20, "more than 1 MB"),
        ):
            (self.folder / "shapes").write_bytes(content)
            printed = self.bench("--file=shapes", status=2)
            self.assertIn(expected, printed)
            self.assertLess(len(printed), 2000)

    def test_ratios_and_their_mean_follow_from_the_timings(self) -> None:
        runs = self.runs("--threads=1,2", "6x5x4x3", "6x9x1x7 f64 TN", "6x1x9x7 NT", seconds="0.001")
        self.assertEqual([run["threads"] for run in runs], [1, 2])
        if not runs[0]["peers"]["OpenBLAS"]["present"]:
            self.skipTest("OpenBLAS is not installed")
        (regime,) = runs[1]["regimes"]
        self.assertEqual((regime["shapes"][0]["flops"], regime["shapes"][0]["bytes"]), (720, 1128))
        for shape in regime["shapes"]:
            self.assertEqual(shape["notes"], [])
            seconds = {name: timing["seconds"] for name, timing in shape["timings"].items()}
            ours = seconds.pop("libbmm")
            self.assertAlmostEqual(shape["ratio"], min(seconds.values()) / ours)
        self.assertAlmostEqual(regime["ratio"], math.prod(s["ratio"] for s in regime["shapes"]) ** (1 / 3))

    def test_a_baseline_is_compared_by_rate(self) -> None:
        baseline = self.shapes("8x8x8 f16 vs 2x8x8x8")[0]["timings"]["baseline"]
        self.assertAlmostEqual(baseline["gflops"] * baseline["seconds"] * 1e9, 2048)

    def test_the_seed_chooses_the_random_shapes(self) -> None:
        def drawn(seed: int) -> list[str]:
            return [shape["shape"] for shape in self.shapes("-r", "tiny", "--random=8", f"--seed={seed}")][
                -8:
            ]

        first = drawn(1)
        self.assertEqual(first, drawn(1))
        self.assertNotEqual(first, drawn(2))
        self.assertEqual(len({shape.split(" ", 1)[1] for shape in first}), 8)

    def test_a_wrong_product_fails_the_run(self) -> None:
        faulty = f"{os.environ['FAULTY_PREFIX']}/lib/libopenblas.so.0"
        runs = self.runs("4x4x4", status=1, LD_PRELOAD=faulty, ASAN_OPTIONS="verify_asan_link_order=0")
        (shape,) = runs[0]["regimes"][0]["shapes"]
        self.assertEqual(shape["timings"], {})
        self.assertIn("wrong result: C[0, 0, 0] is 1, not ", shape["faults"][0])

    def test_a_wrong_or_dying_peer_is_left_out(self) -> None:
        shapes = self.shapes("--peers", os.environ["FAULTY_PREFIX"], "4x4x4 f64", "4x4x4")
        self.assertEqual([list(shape["timings"]) for shape in shapes], [["libbmm"], ["libbmm"]])
        self.assertIn("process died", shapes[0]["notes"][0])
        self.assertIn("wrong result: C[0, 0, 0] is nan", shapes[1]["notes"][0])

    def test_a_forced_kernel_runs_or_says_why_not(self) -> None:
        self.assertIn("generic_f64", self.bench("--list"))
        served, refused = self.shapes("--kernel=generic_f64", "9x9x9 f64", "9x9x9 c64")
        self.assertEqual(served["timings"]["libbmm"]["method"], "generic_f64")
        self.assertEqual((refused["timings"], len(refused["notes"])), ({}, 1))
        self.assertIn("no shape could be measured", self.bench("--kernel=generic_f64", "9x9x9 c64", status=1))

    def test_a_file_may_have_a_byte_order_mark_crlf_and_comments(self) -> None:
        (self.folder / "shapes").write_bytes(
            b"\xef\xbb\xbf2x3x4\r\n\r\n# note\r\n\t5x6x7  f64 NT # why\r\n1x1x1"
        )
        found = [shape["shape"] for shape in self.shapes("--file=shapes")]
        self.assertEqual(found, ["2x3x4 f32 NN", "5x6x7 f64 NT", "1x1x1 f32 NN"])

    def test_every_bad_line_is_reported_by_number(self) -> None:
        (self.folder / "shapes").write_bytes(b"2x3x4\n2x3\n\n2x3x4 {}%s\xff\n2x\x003x4\n")
        printed = self.bench("--file=shapes", status=2)
        for expected in (
            "shapes:2: '2x3' has 2 sizes",
            "shapes:4: unknown word '{}%s",
            "shapes:5: the line is not",
        ):
            self.assertIn(expected, printed)
        self.assertNotIn("shapes:1:", printed)

    def test_bad_arguments_are_named(self) -> None:
        for argument, expected in {
            "4x0x4": "size '0'",
            "4x4x": "size ''",
            "4x4x99999999999999999999": "size '99999999999999999999'",
            "2000000x2000000x1": "more than 2^40",
            "4x4x4 b=f8": "unknown type 'f8'",
            "4x4x4 f16 bf16": "'bf16' contradicts 'f16'",
            "4x4x4 b=i8 b=f16": "'b=f16' contradicts 'b=i8'",
            "4x4x4 NT TN": "'TN' contradicts 'NT'",
            "4x4x4 tf32 tf32x3": "'tf32x3' contradicts 'tf32'",
            "4x4x4 8": "unknown word '8'",
            "4x4x4 i8 one-buffer": "one type",
            "4x4x4 pointers bias-c": "take no",
            "4x4x4 share-a": "need a batch",
            "2x2x4x4x4 ragged": "one batch size",
            "4x4x4 vs": "a shape is missing",
            "--file=absent": "cannot read absent",
            "--file=.": "cannot read .",
            "--regime=tinny": "--regime is 'tinny'",
            "--kernel=none": "--kernel is 'none'",
            "--threads=0": "--threads",
            "--seconds=nan": "--seconds",
            "--tune": "--tuning-file",
            "4x4x4 relu gelu": "'gelu' contradicts 'relu'",
            "4x4x4 scale-block": "need an 8-bit input",
            "1x4x4 overlap": "at least 2",
            "4x4x4 f64 tiny-alpha": "needs f32",
            "2x4x4x4 ragged plan": "plan takes no",
            "--graph": "for a GPU",
            "--sweep-shapes=3": "requires --sweep",
        }.items():
            with self.subTest(argument):
                self.assertIn(expected, self.bench(argument, status=2))

    def test_impossible_requests_fail_at_once(self) -> None:
        self.assertIn("three quarters of memory", self.bench("1000000x1000000x1", status=1))
        self.assertIn("cannot write absent/out.json", self.bench("--json=absent/out.json", status=1))


class OnSimulator(BenchTest):
    common = ("--device=cuda", "--cache-bytes=4096")

    def test_every_kind_of_shape_is_checked_and_timed(self) -> None:
        self.check_every_kind()

    def test_tuning_writes_the_kernel_that_then_runs(self) -> None:
        self.check_tuning()

    def test_another_build_runs_every_kind_of_shape(self) -> None:
        self.check_beside()

    def test_a_race_rotates_operands_and_reports_host_time(self) -> None:
        (run,) = self.runs("2x4x4x4", seconds="0.001")
        for caller in ("a bare launch", "libbmm", "libbmm through a plan", "cuBLAS"):
            self.assertIn(f"host time per call, {caller}", run["figures"])
        self.assertIn("host time per group, libbmm", run["figures"])
        (shape,) = run["regimes"][0]["shapes"]
        self.assertEqual(set(shape["timings"]), {"libbmm", "best own", "cuBLAS", "cuBLAS default"})
        self.assertNotIn("cublas", shape["timings"]["best own"]["method"])

    def test_a_sweep_times_every_kernel_and_the_peer(self) -> None:
        self.assertTrue(any(shape.peers for shape in self.check_sweep("1e-7")))

    def test_calibration_lets_batch_invariant_mode_use_wgmma(self) -> None:
        if "wgmma" not in self.bench("--list"):
            self.skipTest("this build has no wgmma")
        explain = ("--explain", "--tuning-file=tuning.json", "--kernel=wgmma_f16_64x128x64_nt")
        shape = "64x128x64 f16 NT invariant"
        self.assertIn("only once bmm-bench --calibrate", self.bench(*explain, shape, status=1))
        self.bench("--calibrate", "--tuning-file=tuning.json", "--sweep-shapes=20", "--sweep-scale=1e-7")
        self.assertIn("kernel: wgmma_f16_64x128x64_nt", self.bench(*explain, shape))

    def test_a_sweep_varies_the_pieces_of_a_long_sum(self) -> None:
        (shape,) = self.sweep("8x8x1024")
        ways = [(trial.name, trial.pieces) for trial in shape.kernels]
        self.assertEqual(len(ways), len(set(ways)))
        self.assertGreater(len(ways), len({name for name, _ in ways}))

    def test_graphs_are_checked_and_timed(self) -> None:
        (run,) = self.runs("--graph", "2x8x8x16 f16 NT addend", "3x4x8x8 ragged", seconds="0.001")
        shapes = run["regimes"][0]["shapes"]
        self.assertEqual([shape["shape"].split()[-1] for shape in shapes], ["plan", "ragged"])
        for shape in shapes:
            self.assertEqual(shape["faults"], [], shape)
            self.assertLessEqual({"libbmm", "best own", "cuBLAS"}, set(shape["timings"]))

    def test_a_profile_repeats_the_best_call_of_each_library(self) -> None:
        (shape,) = self.shapes("--profile", "2x8x8x16")
        self.assertEqual([name for name in shape["profiled"] if name != "best own"], ["libbmm", "cuBLAS"])

    def test_each_way_of_calling_cublas_is_right(self) -> None:
        expected = {
            "2x3x5x6x7 TN": "cublasGemmStridedBatchedEx",
            "3x5x6x7 f16 NT": "cublasLtMatmul, algorithm 0",
            "3x5x1x7 TN": "cublasSgemvStridedBatched",
            "3x1x6x7 bf16 NT": "cublasTSTgemvStridedBatched",
            "2x3x5x1x7 f64 interleave-c": "cublasDgemvStridedBatched, 2 calls",
            "2x3x8x8x8 f16 interleave-c": "cublasGemmBatchedEx",
            "2x3x5x6x7 NT share-b": "cublasGemmStridedBatchedEx, folded",
            "2x4x3x1x5 share-a": "cublasGemmStridedBatchedEx, folded",
            "2x4x3x1x5 TN share-a": "cublasLtMatmul, algorithm 0, folded",
            "16x16x16 f16 NT bias-gelu-tanh": "cublasLtMatmul, algorithm 0",
            "2x16x16x16 bf16 bias addend": "cublasLtMatmul, algorithm 0",
            "16x16x16 e4m3 NT scale-tensor": "cublasLtMatmul, algorithm 0",
            "16x32x16 e4m3 NT scale-a scale-b": "cublasLtMatmul, algorithm 0",
            "16x256x256 e4m3 NT scale-block": "cublasLtMatmul, algorithm 0",
            "5x6x8x8 bf16 ragged": "cublasGemmGroupedBatchedEx",
            "5x9x9x9 f64 NT grouped": "cublasGemmGroupedBatchedEx",
        }
        for shape, method in zip(self.shapes(*expected), expected.values()):
            self.assertEqual(shape["notes"], [], shape["shape"])
            self.assertIn(method, [entry["method"] for entry in shape["methods"]], shape["shape"])


if __name__ == "__main__":
    unittest.main()
