"""Tests of bmm-bench --layers, in the environment that test_bench.py describes."""

from __future__ import annotations

import math
import os
import unittest
from typing import Any

from test_bench import BenchTest


class LayersTest(BenchTest):
    def cases(self, *arguments: str, status: int = 0, **variables: str) -> Any:
        (run,) = self.runs(*arguments, seconds="0", status=status, **variables)
        return [case for regime in run["regimes"] for case in regime["cases"]]

    def listed(self, what: str) -> list[str]:
        (line,) = (line for line in self.bench("--list").splitlines() if line.startswith(what))
        return line.split(": ")[1].split(", ")

    def check_every_format(self, rows: list[int], largest_error: float) -> Any:
        cases = self.cases("--regime=formats", "24x256", *(f"--rows={count}" for count in rows))
        self.assertEqual(
            [(case["weights"], case["rows"]) for case in cases],
            [(kind, count) for kind in self.listed("weights") for count in rows],
        )
        for case in cases:
            self.assertEqual(case["notes"] + case["faults"], [], case)
            self.assertEqual(case["libbmm"][-1]["contestant"], "full")
            self.assertLess(case["libbmm"][-1]["error"], largest_error, case)
            self.assertEqual(case["packed_bytes_per_second"] is None, case["weights"].startswith("plain-"))
        return cases


class OnCpu(LayersTest):
    common = ("--layers", "--device=cpu", "--threads=1", "--cache-bytes=4096")

    @property
    def faulty(self) -> str:
        return f"{os.environ['FAULTY_PREFIX']}/layers"

    def test_every_kind_of_weights_agrees_with_the_reference(self) -> None:
        self.assertGreater(len(self.check_every_format([1, 17], 1e-5)), 60)

    def test_each_regime_has_its_precisions_and_targets(self) -> None:
        (run,) = self.runs("--no-peers", "8x256", "--rows=2")
        regimes = {regime["name"]: regime for regime in run["regimes"]}
        self.assertEqual(list(regimes), self.listed("regimes"))
        for name, precisions in {"4-bit": "int8 int16 full invariant", "f32": "full invariant"}.items():
            (case,) = regimes[name]["cases"]
            self.assertEqual([timing["contestant"] for timing in case["libbmm"]], precisions.split())
            means = {mean["name"]: mean for mean in regimes[name]["means"]}
            self.assertEqual(means["invariant over ordinary"]["target"], 0.9)

    def test_means_follow_from_the_timings(self) -> None:
        (run,) = self.runs("-w", "Q8_0", "--no-peers", "8x32", "16x64", "--rows=40,1,4", seconds="0.001")
        (regime,) = run["regimes"]
        (mean,) = (mean for mean in regime["means"] if mean["name"] == "invariant over ordinary")
        for band, rows in {"one": [1], "few": [4], "tens": [40], "all": [1, 4, 40]}.items():
            ratios = [
                case["libbmm"][0]["seconds"] / case["libbmm"][-1]["seconds"]
                for case in regime["cases"]
                if case["rows"] in rows
            ]
            self.assertAlmostEqual(mean[band], math.prod(ratios) ** (1 / len(ratios)))
        self.assertIsNone(mean["hundreds"])

    def test_only_a_few_rows_cycle_through_copies(self) -> None:
        cases = self.cases("-w", "f32", "--no-peers", "8x32", "--rows=16,17")
        self.assertEqual([case["reads_memory"] for case in cases], [True, False])

    def test_groups_need_not_divide_k(self) -> None:
        cases = self.cases(
            "-w", "u4-128-zero,nvfp4,plain-i8-32-f32", "--no-peers", "3x131", "1x1", "--rows=2"
        )
        self.assertEqual([len(case["libbmm"]) for case in cases], [4] * 6)

    def test_formats_whose_blocks_do_not_fit_are_noted(self) -> None:
        cases = self.cases("--regime=formats", "--no-peers", "4x64", "--rows=1")
        noted = {case["weights"]: case["notes"] for case in cases if case["notes"]}
        self.assertEqual(noted, dict.fromkeys(["q4_k", "q5_k", "q6_k"], ["k must be a multiple of 256"]))

    def test_a_model_replays_all_of_its_weights(self) -> None:
        (case,) = self.cases("--model=smollm2-135m", "--no-peers", "--rows=1", "--precision=int8")
        self.assertEqual((case["layer"], case["products"]), ("SmolLM2-135M", 211))
        norms = 61 * 576
        self.assertEqual(case["operations"], 2 * (134_515_008 - norms))
        self.assertEqual(case["libbmm"][0]["weight_bytes"], case["operations"] / 2 / 32 * 18)

    def test_the_seed_chooses_the_data(self) -> None:
        errors = [
            self.cases("-w", "f16", "--no-peers", "8x64", "--rows=3", f"--seed={seed}")[0]["libbmm"][0][
                "error"
            ]
            for seed in (1, 1, 2)
        ]
        self.assertEqual(errors[0], errors[1])
        self.assertNotEqual(errors[0], errors[2])

    def test_a_forced_kernel_runs_or_says_why_not(self) -> None:
        arguments = ("-w", "f32", "--no-peers", "8x32", "--rows=1", "--precision=full")
        (case,) = self.cases(*arguments, "--kernel=generic_f32")
        self.assertEqual(case["libbmm"][0]["method"], "generic_f32")
        (case,) = self.cases(*arguments, "--kernel=generic_f64", status=1)
        self.assertIn("generic_f64", case["notes"][0])

    def test_a_wrong_product_fails_the_run(self) -> None:
        faulty = {"LD_PRELOAD": f"{self.faulty}/lib/libmkl_rt.so", "ASAN_OPTIONS": "verify_asan_link_order=0"}
        (case,) = self.cases("-w", "q4_0", "--no-peers", "8x32", "--rows=1", status=1, **faulty)
        self.assertEqual(case["libbmm"], [])
        self.assertIn("libbmm int8: wrong result", case["faults"][0])

    def test_a_wrong_dying_or_absent_peer_is_left_out(self) -> None:
        (run,) = self.runs("--peers", self.faulty, "-w", "f32,bf16", "8x32", "--rows=1")
        self.assertEqual([peer["name"] for peer in run["peers"] if peer["present"]], ["MKL"])
        for regime, cause in zip(run["regimes"], ["wrong result", "process died"]):
            (case,) = regime["cases"]
            self.assertEqual((len(case["libbmm"]), case["rivals"]), (2, []))
            self.assertIn(cause, case["notes"][0])

    def test_what_memory_cannot_hold_is_refused_at_once(self) -> None:
        self.assertIn(
            "three quarters of memory", self.bench("-w", "f32", "1048576x65536", "--rows=65536", status=1)
        )

    def test_bad_arguments_are_named(self) -> None:
        for arguments, cause in {
            "--weights=q3_k": "--weights is 'q3_k', but must be one of: q4_0",
            "--model=gpt": "--model is 'gpt', but must be one of: SmolLM2-135M",
            "--regime=tiny": "--regime is 'tiny', but must be one of: 4-bit",
            "--precision=tf32": "--precision is 'tf32'",
            "--rows=0": "--rows",
            "--kernel=absent": "no such kernel",
            "--tune": "--layers excludes --tune",
            "4x4x4": "must be NxK",
            "64": "must be NxK",
            "0x64": "must have 1 to",
            "8x99999999999999999999": "must have 1 to",
            "--weights=q4_k --model=SmolLM2-135M": "multiple of 256, but SmolLM2-135M has a k of 576",
        }.items():
            with self.subTest(arguments):
                self.assertIn(cause, self.bench(*arguments.split(), status=2))


class OnSimulator(LayersTest):
    common = ("--layers", "--device=cuda", "--cache-bytes=4096")

    def test_every_kind_of_weights_races_dense_bf16(self) -> None:
        for case in self.check_every_format([2], 1e-2):
            (ours,), (dense,) = case["libbmm"], case["rivals"]
            self.assertEqual(dense["weight_bytes"], 24 * 256 * 2)
            self.assertAlmostEqual(ours["ratio"] * ours["seconds"] / dense["seconds"], 1)


if __name__ == "__main__":
    unittest.main()
